/** A session's turns take their turns: one at a time on its tape, and then in the same order to send. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import { InvalidInput, type StoreError } from "../core/Errors.ts"
import { Around } from "../tape/Around.ts"
import { tapeKey } from "../tape/storeRules.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"

/** How many turns whose sending failed are remembered, so that a retry by key sends again. */
const UNSENT = 1_000

/** What the work on the tape says of itself. A turn that was only recalled is not new. */
export interface Worked {
  readonly id: string
  readonly isNew: boolean
}

export const makeInSession = (
  store: TapeStore["Service"],
  openTape: (id: TapeId) => Effect.Effect<HeldTape, StoreError, Scope.Scope>
) => {
  const lastSender = new Map<string, Latch.Latch>()
  const unsent = new Set<string>()

  const sendOnce = <B, E, R>(turn: string, isNew: boolean, send: Effect.Effect<B, E, R>) => {
    const remember = Effect.sync(() => {
      if (unsent.add(turn).size > UNSENT) unsent.delete(unsent.values().next().value!)
    })
    return unsent.delete(turn) || isNew ? Effect.onError(send, () => remember) : Effect.undefined
  }

  /** `work` runs as the tape's one writer. `send` runs once the tape is released, so that it delays no turn. */
  return Effect.fnUntraced(function* <A extends Worked, B, E, E2, R, R2>(
    id: TapeId,
    work: (tape: HeldTape) => Effect.Effect<A, E, R>,
    send: () => Effect.Effect<B, E2, R2>
  ) {
    const key = tapeKey(id)
    let around = yield* Around
    const own = around.filter((each) => each.store === store && tapeKey(each.tape.id) === key)
    if (own.some(({ tape }) => tape.isOpen)) {
      const message = `A turn of session "${id.session}" started another on the same session, which would wait for it forever. Use another session.`
      return yield* new InvalidInput({ message })
    }

    const mine = Latch.makeUnsafe()
    let before: Latch.Latch | undefined
    const queueUp = Effect.sync(() => {
      // A turn that a sender starts on its own session cannot wait for that sender.
      if (own.length > 0) return
      before = lastSender.get(key)
      lastSender.set(key, mine)
    })
    const held = Effect.flatMap(openTape(id), (tape) => {
      around = [...around, { store, tape }]
      return Effect.tap(Effect.provideService(work(tape), Around, around), queueUp)
    })
    const inOrder = Effect.flatMap(Effect.scoped(held), (done) => {
      const sending = Effect.suspend(() =>
        sendOnce(key + done.id, done.isNew, Effect.provideService(send(), Around, around))
      )
      return Effect.map(Effect.andThen(before?.await ?? Effect.void, sending), (sent) => ({ work: done, sent }))
    })

    return yield* Effect.ensuring(
      inOrder,
      Effect.sync(() => {
        mine.openUnsafe()
        if (lastSender.get(key) === mine) lastSender.delete(key)
      })
    )
  })
}

export type InSession = ReturnType<typeof makeInSession>
