/**
 * Node's flags for a child process that runs Capstan's source. Loading a thousand files is most of a short process's
 * time, so a test run links them into one script, once, and makes a V8 snapshot in which the commonest have run.
 * Each of the others runs when it is first imported.
 */
import { execFileSync } from "node:child_process"
import { existsSync, globSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { pathToFileURL } from "node:url"

/** Node loads each file itself. This is for a test of what is loaded, or how. */
export const UNLINKED = ["--conditions=effect-capstan-source"]

/** With more room for new objects, a process starts with few garbage collections. */
const COMMON = [...UNLINKED, "--min-semi-space-size=32"]

/** These run once for all processes, so nothing that they import may read the environment or the time as it loads. */
const IN_SNAPSHOT = [
  "node_modules/effect/dist/index.js",
  "src/{.,agent,channel,core,plugin,provider,stage,tape}/index.ts",
  "src/cli/{outcome,program,runProcess,turn/run}.ts"
]

const checkout = join(import.meta.dirname, "../..")
const preload = (query) =>
  `--import=${pathToFileURL(join(import.meta.dirname, "preload.js")).href}?${new URLSearchParams(query)}`

/** Links the script, takes a turn with it so that V8 compiles what a turn needs, and makes the snapshot. */
const make = (folder: string) => {
  const env = { HOME: folder, CAPSTAN_HOME: join(folder, "home") }
  const node = (...args) => execFileSync(process.execPath, [...COMMON, ...args], { cwd: folder, env, stdio: "pipe" })
  const script = join(folder, "modules.js")
  node(join(import.meta.dirname, "link.ts"), script)
  node(preload({ script, save: "" }), join(checkout, "src/cli/main.ts"), "run", "--model", "demo:x", "hello")
  const flags = [...COMMON, preload({ script })]
  const snapshot = `--snapshot-blob=${join(folder, "snapshot")}`
  const urls = globSync(IN_SNAPSHOT, { cwd: checkout }).map((file) => pathToFileURL(join(checkout, file)).href)
  try {
    node("--no-warnings", snapshot, "--build-snapshot", join(import.meta.dirname, "snapshot.cjs"), script, ...urls)
    return [...flags, snapshot]
  } catch (error) {
    // Node 22 crashes as it writes this one.
    console.warn(`This Node made no snapshot, so child processes will start more slowly.\n${error.stderr}`)
    return flags
  }
}

/** The worker that creates the folder fills it. The others wait for its outcome. */
const flagsFor = async (folder: string) => {
  const file = join(folder, "outcome.json")
  if (mkdirSync(folder, { recursive: true })) {
    let outcome
    try {
      outcome = { flags: make(folder) }
    } catch (error) {
      outcome = { failure: String(error) }
    }
    writeFileSync(`${file}.draft`, JSON.stringify(outcome))
    renameSync(`${file}.draft`, file)
  }
  while (!existsSync(file)) await setTimeout(50)
  const { failure, flags } = JSON.parse(readFileSync(file, "utf8"))
  if (failure) throw new Error(failure)
  return flags
}

/** test/setup.ts names it. The soak scripts, which share some harnesses, have none. */
const folder = process.env.CAPSTAN_TEST_LINKED

export const FROM_SOURCE = folder ? await flagsFor(folder) : UNLINKED
