import { Effect } from "effect"
import { copyFileSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { beforeAll, describe, expect, it } from "vitest"
import { botApi, TOKEN } from "../builtin/telegram/botApi.ts"
import { takesPluginPackages } from "../examples/packages.ts"
import { runsALongLoop } from "./longLoop.ts"
import { exportingResults } from "./results.ts"
import { startsFromItsBundle } from "./start.ts"
import { hasItsSurface } from "./surface.ts"
import {
  checkout,
  node20,
  ONE_CHECKER,
  run,
  succeed,
  temporaryFolder,
  tool,
  userEnvironment,
  writeFiles
} from "./workspace.ts"

const INSTALL_TIMEOUT = 600_000

const manifest = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"))
const subpaths = Object.keys(manifest.exports).filter((subpath) => subpath !== "./package.json")
const specifiers = subpaths.map((subpath) => `effect-capstan${subpath.slice(1)}`)

const root = temporaryFolder()
const repository = join(root, "repository.git")

/** The working tree as it is now, less what .gitignore names. The checkout's own repository is not touched. */
const commitWorkingTree = async () => {
  const env = { ...userEnvironment(), GIT_CONFIG_GLOBAL: "/dev/null" }
  const git = ["git", `--git-dir=${repository}`, `--work-tree=${checkout}`]
  const author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
  await succeed(["git", "init", "--bare", repository], { cwd: root, env })
  await succeed([...git, "add", "--all"], { cwd: checkout, env })
  await succeed([...git, ...author, "commit", "--message=Working tree"], { cwd: checkout, env })
}

/** It borrows the checkout's packages, a link for each: `npm ci` would empty a folder that was linked whole. */
const packClone = async () => {
  const cwd = join(root, "clone")
  await succeed(["git", "clone", repository, cwd], { cwd: root })
  mkdirSync(join(cwd, "node_modules"))
  for (const name of readdirSync(join(checkout, "node_modules")))
    symlinkSync(join(checkout, "node_modules", name), join(cwd, "node_modules", name))
  const { stdout } = await succeed(["npm", "pack", "--json"], { cwd })
  return join(cwd, JSON.parse(stdout)[0].filename)
}

/** npm passes these on to the install that it makes in a clone. */
const QUICK = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_update_notifier: "false" }

const install = (source: string, cwd: string, node?: string) =>
  succeed(["npm", "install", "--prefix=.", source], { cwd, env: { ...userEnvironment(node), ...QUICK } })

/** That install builds the package once more, which is too slow for every run of the tests. */
const installsFromGit = process.env.CAPSTAN_TEST_GIT_INSTALL !== undefined

const [fromPack, fromGit] = [temporaryFolder(), temporaryFolder()]
let tarball: string

beforeAll(async () => {
  await commitWorkingTree()
  await Promise.all([
    packClone().then((packed) => install((tarball = packed), fromPack)),
    installsFromGit && install(`git+${pathToFileURL(repository).href}`, fromGit, node20)
  ])
}, INSTALL_TIMEOUT)

const NODES = [
  { name: "this Node", node: process.execPath, warnings: 0 },
  { name: "Node 20 (needs CAPSTAN_TEST_NODE20)", node: node20, warnings: 1 }
]

const runsForAUser = (cwd: string, nodes: typeof NODES) => {
  describe.for(nodes)("on $name", ({ node, warnings }) => {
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
      const { stderr, stdout } = await succeed(command, {
        cwd,
        env: { ...userEnvironment(node), HOME: home, CAPSTAN_HOME: home }
      })
      expect(stdout).toContain("hello")
      const warned = stderr.split("\n").filter((line) => /warn|jsonl/i.test(line))
      expect(warned).toEqual(Array.from({ length: warnings }, () => expect.stringContaining("JSONL")))
    })
  })
}

describe("installed from npm pack", () => {
  const cwd = fromPack
  const folder = join(cwd, "node_modules/effect-capstan")
  runsForAUser(cwd, NODES)

  it("holds every file that package.json names, and no tests or tools", () => {
    const named = [manifest.bin, ...subpaths.map((subpath) => manifest.exports[subpath])].flatMap(Object.values)
    expect(named.filter((file) => !existsSync(join(folder, file)))).toEqual([])
    expect(readdirSync(folder)).toEqual([
      "CONTRIBUTING.md",
      "LICENSE",
      "README.md",
      "dist",
      "docs",
      "examples",
      "package.json",
      "src"
    ])
  })

  it("holds the inspector's page, and needs nothing that built it", async () => {
    const script = `const { files } = await import("#page"); console.log(files.javascript.includes("capstan.token"))`
    expect((await succeed(["node", "--input-type=module", "--eval", script], { cwd: folder })).stdout).toBe("true\n")
    expect(readFileSync(join(folder, "dist/inspector/LICENSES.txt"), "utf8")).toContain("# preact")
    expect(["rolldown", "preact"].filter((name) => existsSync(join(cwd, "node_modules", name)))).toEqual([])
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
      const env = { ...userEnvironment(), HOME: cwd, CAPSTAN_HOME: join(cwd, "home-bot") }
      const gateway = run(["node_modules/.bin/capstan", "gateway", "--model", "demo:x"], { cwd, env })
      const stderr = expect.stringMatching(/"telegram" cannot start.*npm install grammy/)
      expect(yield* Effect.promise(() => gateway)).toMatchObject({ status: 2, stderr })
      const doctor = run(["node_modules/.bin/capstan", "doctor", "--model", "demo:x"], { cwd, env })
      expect(yield* Effect.promise(() => doctor)).toMatchObject({ status: 1, stdout: stderr })
    }).pipe(Effect.scoped, Effect.runPromise))

  describe("its surface", () => hasItsSurface(cwd, () => tarball))

  describe("on a long task", () => runsALongLoop(cwd))

  describe("starting", () => startsFromItsBundle(cwd))

  // Last, because it installs more.
  describe("with plugin packages", { timeout: INSTALL_TIMEOUT }, () => takesPluginPackages(cwd))
})

describe.runIf(installsFromGit)(
  `installed from git by ${node20 ? "Node 20" : "this Node"} (needs CAPSTAN_TEST_GIT_INSTALL)`,
  () => {
    const cwd = fromGit

    it("gives a user's file its types", async () => {
      const compilerOptions = {
        strict: true,
        module: "nodenext",
        types: ["node"],
        noEmit: true,
        skipLibCheck: false,
        declaration: true
      }
      writeFiles(cwd, {
        "tsconfig.json": JSON.stringify({ compilerOptions, files: ["every.mts", "user.mts"] }),
        "every.mts": specifiers.map((specifier, index) => `export * as m${index} from "${specifier}"`).join("\n")
      })
      copyFileSync(join(import.meta.dirname, "user.types.ts"), join(cwd, "user.mts"))
      await succeed([tool("tsc"), ...ONE_CHECKER], { cwd })
    })

    it("lets a user export what any of its functions gives, with no annotation", async () => {
      const compilerOptions = { strict: true, module: "nodenext", noEmit: true, declaration: true, skipLibCheck: true }
      writeFiles(cwd, {
        "results/tsconfig.json": JSON.stringify({ compilerOptions }),
        "results/every.mts": specifiers.map((specifier, at) => `export * as m${at} from "${specifier}"`).join("\n"),
        "results/results.mts": await exportingResults(specifiers)
      })
      await succeed([tool("tsc"), ...ONE_CHECKER, "--project", "results"], { cwd })
    })

    // Through a link, the compiler may name a type by another of its packages.
    it("has the same files as the packed one, declarations apart", () => {
      const folders = [fromPack, fromGit].map((each) => join(each, "node_modules/effect-capstan"))
      return succeed(["diff", "-r", "-x", "*.d.ts*", ...folders], { cwd })
    })

    runsForAUser(cwd, [NODES[node20 ? 1 : 0]])
  }
)

it("ties the lockfile to no registry", () => {
  const { packages } = JSON.parse(readFileSync(join(checkout, "package-lock.json"), "utf8"))
  expect(Object.keys(packages).filter((name) => "resolved" in packages[name])).toEqual([])
})

it.skipIf(!node20)("has a real Node 20 in CAPSTAN_TEST_NODE20", async () => {
  const { stdout } = await succeed(["node", "--version"], { cwd: root, env: userEnvironment(node20) })
  expect(stdout).toMatch(/^v20\./)
})
