/**
 * The command, as scripts/bundle.js builds it into the bundle. Code from outside must run on the installed Effect, so
 * when the bundle has another version, a command that would load any is handed back before it begins.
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
import { type Flags, resolveSettings } from "./config/settings.ts"
import { isPostgres } from "./config/store.ts"
import { FirstCheck } from "./turn/showTurn.ts"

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

/** Whether the command got as far as a turn, and so has compiled the code that later ones need. */
export const hasTakenTurns = () => hasBegun

/** Runs the command and ends the process. If there is a `handBack`, it is called in place of loading outside code. */
export const runBundled = (args: ReadonlyArray<string>, handBack?: () => void) => {
  const firstCheck = Effect.fnUntraced(function* (flags: Flags) {
    if (handBack !== undefined && (yield* loadsOutsideCode(flags))) return yield* Effect.die(HAND_BACK)
    hasBegun = true
  })
  runProcess(Effect.provideService(program(args), FirstCheck, firstCheck), (exit, onExit) =>
    Exit.isFailure(exit) && Cause.squash(exit.cause) === HAND_BACK ? handBack?.() : teardown(exit, onExit)
  )
}
