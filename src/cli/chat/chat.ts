/** What `capstan chat` does. */
import * as Effect from "effect/Effect"
import type { Flags } from "../config/settings.ts"
import { beforeTurn } from "../turn/showTurn.ts"

const canDraw = () => process.stdin.isTTY && process.stdout.isTTY && process.env["TERM"] !== "dumb"

export const chat = Effect.fnUntraced(function* (flags: Flags, opening?: string) {
  const { settings } = yield* beforeTurn(flags, () => Effect.succeed({}))
  if (canDraw() && !settings.json) {
    const { atTerminal } = yield* Effect.promise(() => import("./terminal/atTerminal.ts"))
    return yield* atTerminal(settings, opening)
  }
  const { lineByLine } = yield* Effect.promise(() => import("./lineByLine.ts"))
  return yield* lineByLine(settings, opening)
})
