/** Starts one command line in the Environment, and sees that nothing of it outlives its scope, or this process. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { PlatformError } from "effect/PlatformError"
import * as Stream from "effect/Stream"
import * as ChildProcess from "effect/process/ChildProcess"
import type { ExitStatus } from "effect/process/ChildProcessSpawner"
import { Environment } from "../../stage/index.ts"
import type { Output } from "./Output.ts"
import { LONGEST_LINE, relay } from "./relay.ts"
import { ShellError } from "./ShellError.ts"
import { canTrack, track } from "./strays.ts"
import { watch } from "./watchdog.ts"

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
  const ended = Deferred.makeUnsafe<ExitStatus, PlatformError>()
  const add = (text: string) => output.add(text)
  const { args, read } = relay(line, add, (status) => Deferred.doneUnsafe(ended, Effect.succeed(status)))
  const command = ChildProcess.make("bash", args, {
    ...ENDING,
    cwd: workspace,
    env,
    stdin: "ignore"
  })
  // The watchdog comes first, so it is released last. On Windows, bash's process ids are not Node's.
  const isWatched = name === "local" && process.platform !== "win32"
  const tell = isWatched ? yield* Effect.mapError(watch(spawn, strays.mark), cannotRun) : undefined
  const child = yield* Effect.mapError(spawn(command), cannotRun)
  const pour = (stream: typeof child.stdout, into: (text: string) => void) =>
    Stream.runForEach(Stream.decodeText(stream), (text) => Effect.sync(() => into(text)))
  const reading = yield* Effect.forkScoped(
    Effect.all([pour(child.stdout, read), pour(child.stderr, add)], { concurrency: 2 })
  )
  // If the relay is killed, or never starts, its own ending is the command's.
  yield* Effect.forkScoped(Effect.andThen(Fiber.await(reading), Deferred.into(child.exitStatus, ended)))
  // A sandbox's process ids need not be this machine's, so it ends its own processes.
  // Without `unref`, the spawner would then wait for the dead to be reaped, which a container may never do.
  const stop = name === "local" && canTrack ? Effect.andThen(strays.end(child.pid), child.unref) : child.kill(ENDING)
  // The pipe closes with its last writer. One that got away is not waited for.
  const drained = Effect.timeoutOption(Fiber.await(reading), "1 second")
  yield* Effect.addFinalizer(() => Effect.andThen(Effect.ignore(stop), drained))
  if (tell !== undefined) yield* Effect.mapError(tell(child.pid), cannotRun)
  return Effect.mapError(Deferred.await(ended), cannotRun)
}, Effect.uninterruptible)
