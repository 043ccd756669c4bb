/** The operations that add one entry to a session, between its turns. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { NotFound } from "../../core/Errors.ts"
import { makeHoldTape } from "../holdTape.ts"
import { tapeName } from "../store/storeRules.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"
import { exists, missing, outsideItsTurn, refuse, storeWith, type TapesError } from "./sessions.ts"

const open = Effect.fnUntraced(function* (id: TapeId) {
  const store = yield* storeWith(id)
  yield* outsideItsTurn(store, id)
  const tape = yield* makeHoldTape(store)(id)
  return (yield* exists(store, id)) ? { store, tape } : yield* missing(id)
})

/** The argument of `Tapes.handoff`. The model sees the `summary` and the `state` in place of everything earlier. */
export interface Handoff {
  readonly name: string
  readonly summary?: string | undefined
  readonly state?: Schema.JsonObject | undefined
}

/** Starts a session's context afresh from a summary, by appending an anchor. Returns the anchor's position. */
export const handoff = (id: TapeId, { name, summary, state }: Handoff): Effect.Effect<number, TapesError, TapeStore> =>
  Effect.gen(function* () {
    if (name.trim() === "") return yield* refuse("A handoff needs a name.")
    const { tape } = yield* open(id)
    yield* tape.append({ kind: "anchor", name, summary, state })
    return tape.entries.findLast(({ kind }) => kind === "anchor")!.position
  }).pipe(Effect.scoped)

/**
 * Hides the message or anchor at the position `target` from context and search. Returns the position of the entry that
 * records this.
 */
export const hide = (
  id: TapeId,
  target: number,
  { reason }: { readonly reason?: string | undefined } = {}
): Effect.Effect<number, TapesError, TapeStore> =>
  Effect.gen(function* () {
    const { store, tape } = yield* open(id)
    const [entry] = yield* store.read(id, { from: target, limit: 1 })
    if (entry?.position !== target) {
      return yield* new NotFound({ message: `The ${tapeName(id)} has no entry ${target}.` })
    }
    if (entry.kind !== "message" && entry.kind !== "anchor") {
      return yield* refuse(`Entry ${target} is of kind "${entry.kind}". Only a message or an anchor can be hidden.`)
    }
    yield* tape.append({ kind: "hidden", target, reason })
    return tape.entries.at(-1)!.position
  }).pipe(Effect.scoped)
