/** Makes an inbound of a session's last turn, from the tape alone. */
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import { NotFound } from "../core/Errors.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"
import { lastTurn, promptOf } from "../tape/turns.ts"

/** Rebuilds a turn's per-turn services from its recorded caller. */
export type Restore<Services = never, R = never> = (
  caller: Schema.Json | undefined,
  tape: TapeId
) => Layer.Layer<Services, unknown, R>

export const lastInbound = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn === undefined) return yield* new NotFound({ message: `Session "${id.session}" has no turn to resume.` })
  const content = promptOf(turn.entries)?.content
  if (content === undefined && turn.end?.status !== "done") {
    const message = `The last turn of session "${id.session}" has no message: it was never recorded, or is hidden. Send it again.`
    return yield* new NotFound({ message })
  }
  const { agent, caller, position, envelope } = turn.start
  return { envelope: { session: id.session, ...envelope, content }, agent, caller, position }
})

export const lastStart = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn !== undefined) return turn.start
  return yield* new NotFound({ message: `Session "${id.session}" has had no turn since its context last began.` })
})
