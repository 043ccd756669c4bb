/** Which code the installed command runs: its bundle, which it shares with code from outside. */
import { cpSync, existsSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { beforeAll, expect, it } from "vitest"
import { expectOneLine, KEY, openai, parseLines, runOn, sandbox, withServer } from "../cli/capstan.ts"
import { demo, plugin } from "../cli/pluginFiles.ts"
import { checkout, temporaryFolder, writeFiles } from "./workspace.ts"

/** Notes that a module of the installed `effect` was loaded. */
const SPY = `
  import { writeFileSync } from "node:fs"
  import { registerHooks } from "node:module"
  const isEffect = (url) => /node_modules.effect.dist.(Effect|Schema).js$/.test(url)
  registerHooks({ load: (url, context, next) => (isEffect(url) && writeFileSync("../modules", ""), next(url, context)) })`

/** npm installs the newest Effect. This copy of the project has the checkout's, from which the bundle was built. */
const copyOnOurEffect = (project, copy) => {
  const [from, to] = [project, copy].map((each) => join(each, "node_modules"))
  const filter = (file) => !/\.(ts|map|md)$/.test(file)
  cpSync(join(from, "effect-capstan"), join(to, "effect-capstan"), { recursive: true, filter })
  for (const name of readdirSync(from).filter((each) => each !== "effect-capstan"))
    symlinkSync(join(name === "effect" ? join(checkout, "node_modules") : from, name), join(to, name))
}

/** Packages that a plugin depends on, and a file that imports them. */
const OUTSIDE = {
  "node_modules/esm/package.json": '{ "type": "module", "exports": "./index.js" }',
  "node_modules/esm/index.js": 'export { Effect } from "effect"',
  "node_modules/cjs/index.js": 'exports.Effect = require("effect").Effect',
  "packages.mjs": 'export * as esm from "esm"\nexport * as cjs from "cjs"'
}

const EVERY_IMPORT = `
  import { Effect, pipe, type Layer } from "effect"
  import * as Whole from "effect/Effect"
  import { Tool } from "effect/ai"
  import { HttpApiSwagger } from "effect/http-api"
  import { ConfigurationError } from "effect-capstan/core"
  import { strictEqual } from "node:assert"
  import { all, cjs, esm } from "../beside.mjs"
  for (const each of [Whole, all.Effect, cjs.Effect, esm.Effect, await import("effect/Effect")]) strictEqual(each, Effect)
  strictEqual(Tool, await import("effect/ai/Tool"))
  strictEqual(pipe, all.Function.pipe)
  strictEqual(typeof HttpApiSwagger.layer, "function")`

// An error that is not of the host's class is the plugin's own, and would be reported as that.
const FAILS = `.buildPrompt("p", ({ envelope }) => Effect.fail(new ConfigurationError({ message: envelope.content })))`

export const startsFromItsBundle = (installed) => {
  const [same, other] = [temporaryFolder(), temporaryFolder()]

  beforeAll(() => {
    for (const copy of [same, other]) {
      copyOnOurEffect(installed, copy)
      writeFiles(copy, OUTSIDE)
    }
    writeFiles(other, { "node_modules/effect-capstan/dist/bundle/effect.json": '{ "version": "4.2.0" }' })
  }, 60_000)

  const EFFECTS = [
    { name: "the bundle's Effect", project: same, isShared: true },
    { name: "another Effect", project: other, isShared: false }
  ]

  const user = (project, files = {}) => {
    const { capstan, folder, ...places } = sandbox({ "spy.mjs": SPY, ...files })
    const command = [
      process.execPath,
      "--import=../spy.mjs",
      join(project, "node_modules/effect-capstan/dist/cli/bin.js")
    ]
    const through = (_, args) => [...command, ...args]
    return {
      ...places,
      capstan: (args, input = "") => capstan(args, { input, through, env: { OPENAI_API_KEY: KEY } }),
      ranAsModules: () => existsSync(join(folder, "modules"))
    }
  }

  it.for(EFFECTS)("takes a turn with tools, and resumes it, from the bundle alone, with $name", async ({ project }) => {
    const { capstan, home, ranAsModules } = user(project, { "work/a.txt": "apples" })
    const calls = [openai.calls("fs_read", { path: "a.txt" }), openai.calls("shell_run", { command: "echo pears" })]
    await withServer([...calls, openai.says("Fruit.")], async (server) => {
      expectOneLine(await capstan(["approve", "nobody"]), 1, "No call")
      expect(existsSync(home)).toBe(false)
      const waiting = await capstan([...runOn(server), "--json", "hi"])
      expect(waiting.status).toBe(3)
      const [{ id }] = parseLines(waiting.stdout).at(-1).pending
      expect(await capstan(["approve", id, ...runOn(server).slice(1)])).toMatchObject({ status: 0, stdout: "Fruit.\n" })
      const results = server.requests[2].body.messages.filter(({ role }) => role === "tool")
      expect(results.map(({ content }) => /apples|pears/.exec(content)?.[0])).toEqual(["apples", "pears"])
    })
    expect(ranAsModules()).toBe(false)
    const cache = join(home, "compile-cache")
    expect(readdirSync(cache)).toContain("turn.cjs.v8")
    expect([home, cache].map((folder) => statSync(folder).mode & 0o777)).toEqual([0o700, 0o700])
  })

  it.for(EFFECTS)("shares one copy with a plugin, however it imports, with $name", async ({ isShared, project }) => {
    const { capstan, ranAsModules } = user(project, {
      "home/config.toml": 'activate = ["p"]',
      "home/plugins/p.ts": plugin("p", FAILS, EVERY_IMPORT),
      "home/beside.mjs": `export * as all from "effect"\nexport * from "${pathToFileURL(join(project, "packages.mjs")).href}"`,
      "work/.capstan/config.toml": ""
    })
    const { status, stderr } = await capstan(demo, "from standard input")
    // Nothing is read or said twice.
    expect(stderr).toMatch(/^capstan: warn: .*NOT READ.*\ncapstan: from standard input\n$/)
    expect([status, ranAsModules()]).toEqual([2, !isShared])
  })

  it("looks for an optional peer among the installed packages", async () => {
    const result = await user(same).capstan([
      "run",
      "--model",
      "demo:x",
      "--store",
      "postgres://127.0.0.1:1/none",
      "hi"
    ])
    expectOneLine(result, 2, "npm install @effect/sql-pg")
  })

  // Node 20 has no node:sqlite, and Node 22 warns of it unless the store loads it first.
  it("keeps SQLite's driver in a file that only the store loads", () => {
    const folder = join(installed, "node_modules/effect-capstan/dist/bundle")
    const having = (text) =>
      readdirSync(folder).filter((file) => readFileSync(join(folder, file), "utf8").includes(text))
    expect(having('require("node:sqlite")')).toEqual(["SqliteClient.cjs"])
    expect(having('= require("./SqliteClient.cjs")')).toEqual([])
  })

  it("has the licences of what is bundled", () => {
    const licences = readFileSync(join(installed, "node_modules/effect-capstan/dist/bundle/LICENSES.txt"), "utf8")
    for (const name of ["effect", "@effect/platform-node", "ajv", "fast-uri"]) expect(licences).toContain(`# ${name}\n`)
  })
}
