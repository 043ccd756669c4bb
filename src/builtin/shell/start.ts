/** Starts one command line in the Environment, and sees that nothing of it outlives its scope. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { PlatformError } from "effect/PlatformError"
import * as Stream from "effect/Stream"
import * as ChildProcess from "effect/process/ChildProcess"
import { Environment } from "../../stage/index.ts"
import type { Output } from "./Output.ts"
import { ShellError } from "./ShellError.ts"
import { canTrack, track } from "./strays.ts"

/** Linux takes at most 128 KiB in one argument. */
const LONGEST_LINE = 120_000

/** Allow rules read a line as plain bash does. With `-p` it takes no options, functions or files from its variables. */
const FLAGS = ["--norc", "-p", "-c"]

/** One pipe keeps output and errors in the order in which they were written. */
const MERGED = `exec bash ${FLAGS.join(" ")} -- "$1" 2>&1`

const ENDING = { forceKillAfter: "1 second" } as const

const cannotRun = ({ reason }: PlatformError) => {
  const why =
    reason._tag === "NotFound"
      ? "bash is not installed, or the workspace is gone."
      : (reason.description ?? reason._tag)
  return new ShellError({ message: `The command could not be run: ${why}` })
}

/** Gives an Effect that waits for the command to exit. `output` is complete once the scope has closed. */
export const start = Effect.fnUntraced(function* (line: string, variables: NodeJS.ProcessEnv, output: Output) {
  if (Buffer.byteLength(line) > LONGEST_LINE) {
    return yield* new ShellError({ message: `A command may have ${LONGEST_LINE} bytes. Put this one in a file.` })
  }
  const { name, spawn, workspace } = yield* Environment
  const strays = track()
  const env = { ...variables, ...strays.variables }
  const command = ChildProcess.make("bash", [...FLAGS, MERGED, "bash", line], {
    ...ENDING,
    cwd: workspace,
    env,
    stdin: "ignore"
  })
  const child = yield* Effect.mapError(spawn(command), cannotRun)
  const reading = yield* Stream.merge(Stream.decodeText(child.stdout), Stream.decodeText(child.stderr)).pipe(
    Stream.runForEach((text) => Effect.sync(() => output.add(text))),
    Effect.forkScoped
  )
  // A sandbox's process ids need not be this machine's, so it ends its own processes.
  // Without `unref`, the spawner would then wait for the dead to be reaped, which a container may never do.
  const stop = name === "local" && canTrack ? Effect.andThen(strays.end(child.pid), child.unref) : child.kill(ENDING)
  // The pipe closes with its last writer. One that got away is not waited for.
  const drained = Effect.timeoutOption(Fiber.await(reading), "1 second")
  yield* Effect.addFinalizer(() => Effect.andThen(Effect.ignore(stop), drained))
  return Effect.mapError(child.exitStatus, cannotRun)
}, Effect.uninterruptible)
