import { Effect } from "effect"
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { beforeAll, describe, expect, it } from "vitest"
import { botApi, TOKEN } from "../builtin/telegram/botApi.ts"
import { takesPluginPackages } from "../examples/packages.ts"
import { checkout, node20, run, succeed, temporaryFolder, tool, userEnvironment, writeFiles } from "./workspace.ts"

const INSTALL_TIMEOUT = 300_000

const manifest = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"))
const subpaths = Object.keys(manifest.exports).filter((subpath) => subpath !== "./package.json")
const specifiers = subpaths.map((subpath) => `effect-capstan${subpath.slice(1)}`)

const root = temporaryFolder()
const repository = join(root, "repository.git")

// The working tree as it is now, less what .gitignore names. The checkout's own repository is not touched.
beforeAll(async () => {
  const env = { ...userEnvironment(), GIT_CONFIG_GLOBAL: "/dev/null" }
  const git = ["git", `--git-dir=${repository}`, `--work-tree=${checkout}`]
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
  await succeed(["git", "init", "--bare", repository], { cwd: root, env })
  await succeed([...git, "add", "--all"], { cwd: checkout, env })
  await succeed([...git, ...author, "commit", "--message=Working tree"], { cwd: checkout, env })
}, INSTALL_TIMEOUT)

const packFreshClone = async () => {
  const cwd = join(root, "clone")
  await succeed(["git", "clone", repository, cwd], { cwd: root })
  const { stdout } = await succeed(["npm", "pack", "--json"], { cwd })
  return join(cwd, JSON.parse(stdout)[0].filename)
}

/** Installs into an empty folder, with the given Node, before the tests of the calling suite. */
const installed = (source: () => Promise<string> | string, node: string | undefined) => {
  const cwd = temporaryFolder()
  beforeAll(async () => {
    const install = ["npm", "install", "--prefix=.", "--prefer-offline", await source()]
    await succeed(install, { cwd, env: userEnvironment(node) })
  }, INSTALL_TIMEOUT)
  return cwd
}

const worksForAUser = (cwd: string) => {
  it("gives a user's file its types", async () => {
    const compilerOptions = { strict: true, module: "nodenext", types: ["node"], noEmit: true, skipLibCheck: false }
    writeFiles(cwd, {
      "tsconfig.json": JSON.stringify({ compilerOptions }),
      "every.mts": specifiers.map((specifier, index) => `export * as m${index} from "${specifier}"`).join("\n")
    })
    copyFileSync(join(import.meta.dirname, "user.types.ts"), join(cwd, "user.mts"))
    await succeed([tool("tsc")], { cwd })
  })

  describe.for([
    { name: "this Node", node: process.execPath, warnings: 0 },
    { name: "Node 20 (needs CAPSTAN_TEST_NODE20)", node: node20, warnings: 1 }
  ])("on $name", ({ node, warnings }) => {
    it.skipIf(!node)("imports every export", async () => {
      const script = `for (const name of process.argv.slice(1)) if (Object.keys(await import(name)).length) console.log(name)`
      const command = ["node", "--input-type=module", "--eval", script, ...specifiers]
      const { stderr, stdout } = await succeed(command, { cwd, env: userEnvironment(node) })
      expect(stdout.trim().split("\n")).toEqual(specifiers)
      expect(stderr).toBe("")
    })

    it.skipIf(!node)(`runs the CLI, which ${warnings ? "warns once of JSONL" : "gives no warning"}`, async () => {
      const home = join(cwd, `home-${warnings}`)
      mkdirSync(home)
      // npx keeps its own warnings to itself, and never fetches another package of that name.
      const command = "npx --loglevel=error --no -- capstan run --model demo:x hello".split(" ")
      const { stderr, stdout } = await succeed(command, { cwd, env: { ...userEnvironment(node), CAPSTAN_HOME: home } })
      expect(stdout).toContain("hello")
      const warned = stderr.split("\n").filter((line) => /warn|jsonl/i.test(line))
      expect(warned).toEqual(Array.from({ length: warnings }, () => expect.stringContaining("JSONL")))
    })
  })
}

describe("installed from npm pack", () => {
  const cwd = installed(packFreshClone, process.execPath)
  const folder = join(cwd, "node_modules/effect-capstan")
  worksForAUser(cwd)

  it("holds every file that package.json names, and no tests or tools", () => {
    const named = [manifest.bin, ...subpaths.map((subpath) => manifest.exports[subpath])].flatMap(Object.values)
    expect(named.filter((file) => !existsSync(join(folder, file)))).toEqual([])
    const top = readdirSync(folder).filter((name) => !/^(README|LICENSE)/.test(name))
    expect(top).toEqual(["dist", "package.json", "src"])
  })

  it("loads no database driver, HTTP server, CLI or built-in plugin with the root", async () => {
    const script = `
      import { registerHooks } from "node:module"
      registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) })
      await import("effect-capstan")`
    const { stdout } = await succeed(["node", "--input-type=module", "--eval", script], { cwd })
    const loaded = stdout.split("\n").map((url) => url.replace(/.*\/node_modules\//, ""))
    expect(loaded).toContain("effect-capstan/dist/index.js")
    const heavy = [
      /^node:sqlite$|^@effect\/sql-|^(pg|redis)\//,
      /\/(Node)?Http(Server|Router)\.js$/,
      /^effect(-capstan)?\/dist\/cli\//,
      /^effect-capstan\/dist\/builtin\//
    ]
    expect(loaded.filter((module) => heavy.some((pattern) => pattern.test(module)))).toEqual([])
  })

  it("says how to install grammy when a Telegram bot needs it", () =>
    Effect.gen(function* () {
      const { root: apiRoot } = yield* botApi()
      const config = `[gateway]\nchannels = ["telegram"]\n[plugins.telegram]\ntoken = "${TOKEN}"\napiRoot = "${apiRoot}"`
      writeFiles(cwd, { "home-bot/config.toml": config })
      const env = { ...userEnvironment(), CAPSTAN_HOME: join(cwd, "home-bot") }
      const gateway = run(["node_modules/.bin/capstan", "gateway", "--model", "demo:x"], { cwd, env })
      const stderr = expect.stringMatching(/"telegram" cannot start.*npm install grammy/)
      expect(yield* Effect.promise(() => gateway)).toMatchObject({ status: 2, stderr })
    }).pipe(Effect.scoped, Effect.runPromise))

  // Last, because it installs more.
  describe("with plugin packages", { timeout: INSTALL_TIMEOUT }, () => takesPluginPackages(cwd))
})

describe(`installed from a git+file:// URL by ${node20 ? "Node 20" : "this Node"}`, () => {
  worksForAUser(installed(() => `git+${pathToFileURL(repository).href}`, node20))
})

it("ties the lockfile to no registry", () => {
  const { packages } = JSON.parse(readFileSync(join(checkout, "package-lock.json"), "utf8"))
  expect(Object.keys(packages).filter((name) => "resolved" in packages[name])).toEqual([])
})

it.skipIf(!node20)("has a real Node 20 in CAPSTAN_TEST_NODE20", async () => {
  const { stdout } = await succeed(["node", "--version"], { cwd: root, env: userEnvironment(node20) })
  expect(stdout).toMatch(/^v20\./)
})
