/** Opens a sandbox, or says why it cannot. */
import * as Effect from "effect/Effect"
import type { FileSystem } from "effect/FileSystem"
import * as ChildProcess from "effect/process/ChildProcess"
import * as Stream from "effect/Stream"
import { homedir, userInfo } from "node:os"
import { delimiter, dirname, isAbsolute, join } from "node:path"
import { ConfigurationError } from "../../core/index.ts"
import { Environment } from "../../stage/index.ts"
import { isWithin, pathFrom } from "../paths.ts"
import { type Spawn, spawnIn } from "./command.ts"
import { confine } from "./files.ts"
import { accessTo, type Mount, mountsOf } from "./mounts.ts"
import type { BubblewrapOptions } from "./options.ts"

const refuse = (problem: string) => new ConfigurationError({ message: `The sandbox cannot start: ${problem}` })

/** `HOME`, and the account's own if that is another. `/` is the home of an account that has none. */
const homesIn = Effect.fnUntraced(function* (files: FileSystem) {
  const account = yield* Effect.orElseSucceed(
    Effect.try(() => userInfo().homedir),
    homedir
  )
  const homes = yield* Effect.forEach(new Set([homedir(), account].filter(isAbsolute)), (home) =>
    Effect.orElseSucceed(files.realPath(home), () => "/")
  )
  return homes.filter((home) => home !== "/")
})

/** One that a command could have written is passed over: npm, for one, puts a folder of the workspace in `PATH`. */
const findProgram = Effect.fnUntraced(function* (
  files: FileSystem,
  mounts: ReadonlyArray<Mount>,
  workspace: string,
  name: string
) {
  const folders = (process.env["PATH"] ?? "/usr/bin:/bin").split(delimiter).filter(isAbsolute)
  const candidates = name.includes("/") ? [pathFrom(workspace, name)] : folders.map((folder) => join(folder, name))
  let problem = `"${name}" was not found. Install bubblewrap, or give its path as "program" in the config of "sandbox".`
  for (const candidate of candidates) {
    const real = yield* Effect.orElseSucceed(files.realPath(candidate), () => undefined)
    if (real === undefined) continue
    const folder = yield* Effect.orElseSucceed(files.realPath(dirname(candidate)), () => real)
    if ([candidate, folder, real].every((path) => accessTo(mounts, path) !== "write")) return real
    problem = `${candidate} is where a sandboxed command could replace it. Install bubblewrap elsewhere.`
  }
  return yield* refuse(problem)
})

/** Only running a command shows whether this machine lets bubblewrap make namespaces. */
const tryOut = Effect.fnUntraced(
  function* (spawn: Spawn, _program: string) {
    const child = yield* spawn(ChildProcess.make("/bin/sh", ["-c", "echo ready"], { stdin: "ignore" }))
    const [said, status] = yield* Effect.all([Stream.mkString(Stream.decodeText(child.all)), child.exitCode])
    if (status === 0 && said.includes("ready")) return
    return yield* Effect.fail({
      message: said.trim().replaceAll("\n", " ") || `It ran nothing, and exited with ${status}.`
    })
  },
  Effect.scoped,
  (trying, _, program) =>
    Effect.mapError(trying, ({ message }) =>
      refuse(
        `${program} could not run a command. It needs user namespaces, which a container or a security policy may forbid. ${message.split(" --unshare-all")[0]}`
      )
    )
)

/** Needs the local environment, which it confines. */
export const open = Effect.fnUntraced(function* (options: BubblewrapOptions) {
  if (process.platform !== "linux") return yield* refuse("bubblewrap needs Linux.")
  const { workspace, ...local } = yield* Environment
  const files = yield* local.files
  const realPaths = (paths: ReadonlyArray<string> = []) =>
    Effect.forEach(paths, (path) =>
      Effect.mapError(files.realPath(pathFrom(workspace, path)), () =>
        refuse(`${path} does not exist, or cannot be used.`)
      )
    )

  const homes = yield* homesIn(files)
  const readable = yield* realPaths(options.readable)
  const writable = [workspace, ...(yield* realPaths(options.writable))]
  const shown = [...readable, ...writable]
  const wide = shown.find((path) => path === "/" || homes.some((home) => isWithin(path, home)))
  if (wide !== undefined)
    return yield* refuse(`${wide} holds the home directory, which it must hide. Name a narrower one.`)
  const kernel = shown.find((path) => isWithin("/proc", path))
  if (kernel !== undefined) return yield* refuse(`${kernel} would show this machine's processes.`)

  const mounts = mountsOf({ homes, readable, writable })
  const program = yield* findProgram(files, mounts, workspace, options.program ?? "bwrap")
  const spawn = spawnIn({ program, workspace, mounts, home: homes[0] ?? "/tmp" }, local.spawn)
  yield* tryOut(spawn, program)
  return Environment.of({
    name: "bubblewrap",
    workspace,
    hasNetwork: false,
    files: Effect.succeed(confine(files, mounts, workspace)),
    spawn
  })
})
