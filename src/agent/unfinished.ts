/** What a tape's last turn has left open, as the next writer finds it. */
import * as Effect from "effect/Effect"
import type { HeldTape } from "../tape/Tape.ts"
import { asksIn, lastTurn, pendingIn, type RecordedTurn } from "../tape/turns.ts"
import { answerKey, answersIn } from "./tools/answers.ts"
import { cancelled, closing, outcomeUnknown } from "./tools/results.ts"
import { viewOf } from "./View.ts"

/** Moves the answers that have arrived onto the tape. One for a call that no longer waits is recorded as dropped. */
export const takeAnswers = Effect.fnUntraced(function* (
  tape: HeldTape,
  turn: RecordedTurn | undefined,
  isWanted: boolean
) {
  if (!turn?.entries.some((entry) => asksIn(entry).length > 0)) return
  const pending = new Set(pendingIn(turn.entries).map(({ id }) => id))
  for (const { key, id, approval } of answersIn(yield* tape.store.inbox(tape.id, { only: answerKey("") }))) {
    if (isWanted && pending.has(id) && approval !== undefined)
      tape.defer({ kind: "approval_answered", id, ...approval }, key)
    else tape.defer({ kind: "dropped", key, reason: "The call was no longer waiting." }, key)
  }
  yield* tape.append()
})

/** Closes what the last turn left open, whether it waits or its process died. */
export const closeLast = Effect.fnUntraced(function* (tape: HeldTape) {
  const turn = lastTurn(tape.entries)
  yield* takeAnswers(tape, turn, false)
  const results = closing(viewOf(tape.entries), turn?.end === undefined ? outcomeUnknown : cancelled)
  if (turn === undefined || turn.end !== undefined)
    return yield* results.length > 0 ? tape.append(...results) : Effect.void
  yield* tape.append(...results, { kind: "turn_ended", turn: turn.start.turn, status: "interrupted" })
})
