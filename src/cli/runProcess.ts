import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import type { Teardown } from "effect/Runtime"
import { describe } from "../core/Errors.ts"
import { claimStreams } from "./terminal.ts"

const terminate = () => process.kill(process.pid, "SIGTERM")

/** Node would end the process, and with it every other turn. */
const survive = (reason: unknown) => {
  const text = reason instanceof Error ? (reason.stack ?? reason.message) : describe(reason)
  return Effect.logError(`Some code left a rejected Promise behind. Capstan goes on. ${text}`)
}

/** Runs a command as the work of this process. A signal interrupts it. */
export const runProcess = <E>(command: Effect.Effect<void, E>, teardown: Teardown) => {
  // A closed terminal ends the command in order too, so that what its tools started is stopped.
  process.removeAllListeners("SIGHUP").on("SIGHUP", terminate)
  process.on("unhandledRejection", (reason) => Effect.runFork(survive(reason)))
  NodeRuntime.runMain(Effect.andThen(claimStreams, command), { disableErrorReporting: true, teardown })
}
