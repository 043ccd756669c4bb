/** Vitest resolves imports itself, so each of these hosts is a process of its own. */
import { copyFileSync, mkdirSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { checkout, node20, succeed, temporaryFolder, tool, writeFiles } from "../../package/workspace.ts"

const root = temporaryFolder()
const built = join(root, "host")

const HOST = `
  import { Effect } from "effect"
  import { Plugin } from "effect-capstan"
  import { loadPlugins } from "effect-capstan/plugin"
  const [path, bystander] = process.argv.slice(1)
  const outcome = await Effect.runPromise(loadPlugins({ paths: [path] }).pipe(
    Effect.flatMap((set) => set.contributions[0].acquire),
    Effect.map(({ copies, dependency }) => ({
      areHosts: [Effect.succeed, Effect.succeed, Plugin.make, Plugin.make].map((own, index) => own === copies[index]),
      dependency
    })),
    Effect.catch(({ message }) => Effect.succeed({ message })),
    Effect.scoped
  ))
  console.log(JSON.stringify({ ...outcome, bystander: (await import(bystander)).copy }))`

const SINGLE = `
  import { Plugin } from "effect-capstan"
  import * as value from "./lib/near.mjs"
  export default Plugin.make("p").contribute("guard", "g", value)`

const files = {
  "bare/p.js": SINGLE,
  "bare/p.ts": `${SINGLE} as unknown`,
  "bare/lib/near.mjs": `
    import { Effect } from "effect"
    import { Plugin } from "effect-capstan"
    const { succeed, Sub } = await import("../../far.mjs")
    export const copies = [Effect.succeed, succeed, Plugin.make, Sub.make]`,
  "far.mjs": 'export { succeed } from "effect/Effect"; export { Plugin as Sub } from "effect-capstan/plugin"',
  "bad/syntax.ts": "\n\nexport default (;",
  "bad/thrower.js": 'import "./a b.mjs"',
  "bad/a b.mjs": 'import { Duration } from "effect"\nDuration.fromInputUnsafe("soon")',
  "bare/package.json": '{"type":"commonjs"}',

  "own/capstan-plugin.toml": 'name = "own"\n[[contributions]]\nsurface = "guard"\nref = "./index.js"',
  "own/index.js": `
    import { Effect } from "effect"
    import { copies } from "../bare/lib/near.mjs"
    import { copy } from "dependency"
    export default { copies: [Effect.succeed, ...copies.slice(1)], dependency: copy }`,
  "own/bystander.mjs": 'export { copy } from "effect"',
  "own/node_modules/dependency/package.json": '{"exports":"./index.mjs"}',
  "own/node_modules/dependency/index.mjs": 'export { copy } from "effect"',
  "own/node_modules/effect/package.json": '{"version":"4.0.0","exports":"./index.mjs"}',
  "own/node_modules/effect/index.mjs": 'export const copy = "its own"',

  "old/capstan-plugin.toml": 'name = "old"',
  "old/node_modules/effect/package.json": '{"version":"3.19.0"}'
}

beforeAll(async () => {
  writeFiles(root, files)
  if (!node20) return
  mkdirSync(built)
  copyFileSync(join(checkout, "package.json"), join(built, "package.json"))
  symlinkSync(join(checkout, "node_modules"), join(built, "node_modules"))
  const options = [
    "--project",
    "tsconfig.build.json",
    "--noCheck",
    "--declaration",
    "false",
    "--declarationMap",
    "false"
  ]
  await succeed([tool("tsc"), ...options, "--outDir", join(built, "dist")], { cwd: checkout })
}, 60_000)

describe.for([
  { name: "this Node", node: [process.execPath, "--conditions=effect-capstan-source"], cwd: checkout, strips: true },
  { name: "Node 20 (needs CAPSTAN_TEST_NODE20)", node: [node20], cwd: built, strips: false }
])("on $name", { concurrent: true }, ({ cwd, node, strips }) => {
  const test = it.skipIf(!node[0])
  const load = async (path) => {
    const args = ["--input-type=module", "--eval", HOST, join(root, path), join(root, "own/bystander.mjs")]
    const { stderr, stdout } = await succeed([...node, ...args], { cwd })
    expect(stderr).toBe("")
    return JSON.parse(stdout)
  }
  const hosts = { areHosts: [true, true, true, true], bystander: "its own" }

  test("a file anywhere, and what it imports relatively, get the host's copies", async () => {
    expect(await load("bare/p.js")).toEqual(hosts)
  })

  test("a package gets them over its own, while its dependencies and other modules are left alone", async () => {
    expect(await load("own")).toEqual({ ...hosts, dependency: "its own" })
  })

  test(`a TypeScript file ${strips ? "loads" : "is refused, with the remedy"}`, async () => {
    const refused = { message: expect.stringMatching(/p\.ts.*Node 20.* cannot run TypeScript.*compile/) }
    expect(await load("bare/p.ts")).toMatchObject(strips ? hosts : refused)
  })

  test("a module that fails is reported with the line of the plugin's own code", async () => {
    expect((await load("bad/thrower.js")).message).toContain(`(${join(root, "bad/a b.mjs")}:2)`)
    if (strips) expect((await load("bad/syntax.ts")).message).toContain(`(${join(root, "bad/syntax.ts")}:3)`)
  })

  test("a package that brings another major effect is refused", async () => {
    expect((await load("old")).message).toMatch(/brings effect 3.19.0, and the host has effect 4\./)
  })
})

it("the root import does not load the loader", async () => {
  const script = `
    import { registerHooks } from "node:module"
    registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) })
    await import("effect-capstan")`
  const node = [process.execPath, "--conditions=effect-capstan-source", "--input-type=module", "--eval", script]
  const { stdout } = await succeed(node, { cwd: checkout })
  expect(stdout).toContain("src/plugin/PluginSet.ts")
  expect(stdout).not.toMatch(/plugin\/load\/|smol-toml/)
})
