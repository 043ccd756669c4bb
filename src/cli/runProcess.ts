import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import type { Teardown } from "effect/Runtime"
import { claimStreams } from "./terminal.ts"

const terminate = () => process.kill(process.pid, "SIGTERM")

/** Runs a command as the work of this process. A signal interrupts it. */
export const runProcess = <E>(command: Effect.Effect<void, E>, teardown: Teardown) => {
  // A closed terminal ends the command in order too, so that what its tools started is stopped.
  process.removeAllListeners("SIGHUP").on("SIGHUP", terminate)
  NodeRuntime.runMain(Effect.andThen(claimStreams, command), { disableErrorReporting: true, teardown })
}
