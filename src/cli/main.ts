#!/usr/bin/env node
/** The `capstan` command. */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as Effect from "effect/Effect"
import { teardown } from "./outcome.ts"
import { program } from "./program.ts"
import { claimStreams } from "./terminal.ts"

// A closed terminal ends the command in order too, so that what its tools started is stopped.
process.on("SIGHUP", () => process.kill(process.pid, "SIGTERM"))

claimStreams.pipe(
  Effect.andThen(program(process.argv.slice(2))),
  NodeRuntime.runMain({ disableErrorReporting: true, teardown })
)
