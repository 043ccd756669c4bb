/**
 * The commands that take turns, which scripts/bundle.js builds into a bundle with its own copy of `effect`.
 * Code from outside must share the host's modules, so a command that would load any is handed back before it begins.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as References from "effect/References"
import { discover } from "../plugin/load/sources.ts"
import { teardown } from "./outcome.ts"
import { sourcesOf } from "./plugins/load.ts"
import { program } from "./program.ts"
import { runProcess } from "./runProcess.ts"
import { type Flags, resolveSettings } from "./settings.ts"
import { isPostgres } from "./store.ts"
import { Preflight } from "./turn/showTurn.ts"

const HAND_BACK = Symbol("hand back")

/** It only reads. Its warnings and errors are left to the command, which meets them again. */
const loadsOutsideCode = Effect.fnUntraced(
  function* (flags: Flags) {
    const settings = yield* resolveSettings(flags)
    if (settings.store !== undefined && isPostgres(settings.store)) return true
    return (yield* discover(sourcesOf(settings))).candidates.length > 0
  },
  Effect.orElseSucceed(() => false),
  Effect.provideService(References.MinimumLogLevel, "None")
)

let hasBegun = false

/** Whether the bundle did the command's work, and did not only show its help or hand it back. */
export const hasTakenTurns = () => hasBegun

const preflight = Effect.fnUntraced(function* (flags: Flags) {
  if (yield* loadsOutsideCode(flags)) return yield* Effect.die(HAND_BACK)
  hasBegun = true
})

/** Runs the command and ends the process, or else calls `handBack`. */
export const runBundled = (args: ReadonlyArray<string>, handBack: () => void) =>
  runProcess(Effect.provideService(program(args), Preflight, preflight), (exit, onExit) =>
    Exit.isFailure(exit) && Cause.squash(exit.cause) === HAND_BACK ? handBack() : teardown(exit, onExit)
  )
