/** The sessions that `/sessions` offers. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { contentAsText } from "../../builtin/wording.ts"
import { readTape } from "../../tape/Tape.ts"
import * as Tapes from "../../tape/Tapes.ts"
import { lastTurn, promptOf } from "../../tape/turns.ts"
import { brief } from "../render/text.ts"

const MOST = 15

/** A session's first prompt is among this many entries. */
const OPENING = 8

/** The latest first, each with its first prompt. Those of children are left out. */
export const latestSessions = Effect.fnUntraced(function* (namespace: string) {
  const now = yield* Clock.currentTimeMillis
  const found: Array<{ readonly session: string; readonly age: number; readonly opening: string }> = []
  for (const { session, updatedAt } of yield* Tapes.list(namespace)) {
    // One that is damaged is listed, and says so when it is opened.
    const start = yield* Effect.orElseSucceed(readTape({ namespace, session }, { limit: OPENING }), () => [])
    if (lastTurn(start)?.start.parent !== undefined) continue
    const first = start.map((entry) => promptOf([entry])).find(Boolean)
    if (found.push({ session, age: now - updatedAt, opening: brief(contentAsText(first?.content ?? "")) }) === MOST)
      break
  }
  return found
})

export const ago = (millis: number) => {
  const minutes = Math.floor(millis / 60_000)
  if (minutes < 1) return "just now"
  if (minutes < 60) return `${minutes} min ago`
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : `${Math.floor(minutes / (24 * 60))} days ago`
}
