// What the npm scripts run. It starts on Node 20 with nothing installed, so it imports only Node's own modules.
import { spawn } from "node:child_process"
import { existsSync, readFileSync, rmSync } from "node:fs"
import { constants } from "node:os"
import { delimiter, dirname, join } from "node:path"

/** Makes `effect-capstan` resolve to src/, through the `exports` of package.json. */
const FROM_SOURCE = "--conditions=effect-capstan-source"

/** The arguments that Node gets for each task. */
const tasks = {
  start: (args) => [FROM_SOURCE, args.length === 0 ? "examples/order-desk.ts" : "src/cli/main.ts"],
  bench: () => [FROM_SOURCE, "bench/run.ts"],
  "bench:cluster": () => [FROM_SOURCE, "scripts/cluster/run.ts"],
  "bench:planted": () => [FROM_SOURCE, "scripts/planted.ts"],
  "bench:preflight": () => [FROM_SOURCE, "scripts/preflight.ts"],
  simulate: () => [FROM_SOURCE, "scripts/simulate.ts"],
  test: () => [binOf("vitest"), "run"],
  soak: () => [FROM_SOURCE, "scripts/soak.ts"],
  "gateway:load": () => [FROM_SOURCE, "scripts/gateway/load.ts"],
  "gateway:faults": () => [FROM_SOURCE, "scripts/gateway/faults.ts"],
  "gateway:soak": () => [FROM_SOURCE, "scripts/gateway/soak.ts"],
  api: () => [FROM_SOURCE, "scripts/api/report.ts"],
  compat: () => [FROM_SOURCE, "scripts/compat/run.ts"],
  postgres: () => ["scripts/postgres.ts"],
  lint: () => [binOf("oxlint"), "--type-aware"],
  format: () => [binOf("oxfmt")],
  check: () => [binOf("@effect/tsgo", "effect-tsgo"), "tsc"],
  // Type errors are for `check` to find. Each further checker would work out Effect's types again.
  build: () => [binOf("typescript", "tsc"), "--project", "tsconfig.build.json", "--noCheck", "--checkers", "1"]
}

/** Pages run in a browser, so they are checked and built apart. The command's bundle is built last. */
const afterwards = {
  check: () => ["src/inspector", "examples/support-desk/page"].map((page) => [...tasks.check(), "--project", page]),
  build: () => [["scripts/page.js"], ["scripts/bundle.js"]]
}

const readJson = (file) => JSON.parse(readFileSync(file, "utf8"))
const binOf = (name, bin = name) => join("node_modules", name, readJson(`node_modules/${name}/package.json`).bin[bin])
const say = (message) => console.error(`capstan: ${message}`)

const fail = (message, status = 1) => {
  say(message)
  process.exit(status)
}

/** Runs a command to its end. If it does not succeed, this process ends with its status. */
const run = (command, args, { ifMissing = `${command} is not on PATH.`, stdio = "inherit" } = {}) =>
  new Promise((resolve) => {
    const child = spawn(command, args, { stdio })
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => child.kill(signal))
    child.on("error", (error) => fail(error.code === "ENOENT" ? ifMissing : `${command}: ${error.message}`))
    child.on("exit", (status, signal) =>
      status === 0 ? resolve() : process.exit(status ?? 128 + constants.signals[signal])
    )
  })

/** Installers leave standard input and output to the task. */
const ON_STDERR = ["ignore", 2, 2]

const recentNode = async () => {
  const [major, minor] = process.versions.node.split(".").map(Number)
  if (major > 22 || (major === 22 && minor >= 19)) return process.execPath
  if (major === 20) process.env.CAPSTAN_TEST_NODE20 ??= process.execPath
  const prefix = join(process.cwd(), ".tools", "node")
  const node = join(prefix, "bin", "node")
  if (!existsSync(node)) {
    say(`Node ${process.versions.node} is too old. Installing Node 24 from conda-forge into .tools/node.`)
    await run("micromamba", ["create", "-yq", "-p", prefix, "--override-channels", "-c", "conda-forge", "nodejs=24"], {
      stdio: ON_STDERR,
      ifMissing:
        "micromamba is not on PATH. Install it, or Node 22.19 or newer (https://nodejs.org), and run this again."
    })
  }
  process.env.PATH = `${dirname(node)}${delimiter}${process.env.PATH}`
  return node
}

const isInstalled = ([folder, { optional, version }]) => {
  const manifest = join(folder, "package.json")
  return existsSync(manifest) ? folder === "" || readJson(manifest).version === version : optional
}

const [task = "", ...args] = process.argv.slice(2)
if (!Object.hasOwn(tasks, task)) fail(`Name a task: ${Object.keys(tasks).join(", ")}.`, 2)
process.chdir(dirname(import.meta.dirname))

// To install from git, npm first installs in a clone, and then packs the clone. Each step runs `prepare`, and only the
// second one says where the package came from. One build is enough.
const { _PACOTE_NO_PREPARE_: isCloned, npm_lifecycle_event: event, npm_package_resolved: origin } = process.env
if (event === "prepare" && isCloned && !origin) process.exit(0)

// The compiler runs on Node 20, so installing the package from git never downloads a Node.
const node = task === "build" ? process.execPath : await recentNode()

if (!Object.entries(readJson("package-lock.json").packages).every(isInstalled)) {
  say("Installing the dependencies.")
  await run("npm", ["ci", "--include=dev", "--ignore-scripts", "--prefer-offline"], { stdio: ON_STDERR })
}

if (task === "build") rmSync("dist", { recursive: true, force: true })
await run(node, [...tasks[task](args), ...args])
for (const step of afterwards[task]?.() ?? []) await run(node, step)
