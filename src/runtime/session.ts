/** Holds a session's tape for one turn, and leaves it whole however the turn ends. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import { cancelled, closing, outcomeUnknown } from "../agent/results.ts"
import { viewOf } from "../agent/View.ts"
import { errorJson, InvalidInput } from "../core/Errors.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import { tapeKey } from "../tape/storeRules.ts"
import { type HeldTape, makeOpenTape } from "../tape/Tape.ts"
import type { TapeId, TapeStore } from "../tape/TapeStore.ts"

/** The tapes that the turns around this code hold. */
const Holding = Context.Reference<ReadonlyArray<{ readonly store: TapeStore["Service"]; readonly tape: HeldTape }>>(
  "effect-capstan/Holding",
  { defaultValue: () => [] }
)

/** The sessions whose outbounds the turns around this code are sending. */
const Sending = Context.Reference<ReadonlyArray<string>>("effect-capstan/Sending", { defaultValue: () => [] })

/** How a turn ended, in the tape's words. */
export const statusOf = (exit: Exit.Exit<{ readonly status: "done" | "waiting" }, unknown>) => {
  if (Exit.isSuccess(exit)) return exit.value.status
  return Cause.hasInterruptsOnly(exit.cause) ? "interrupted" : "failed"
}

/** Ends a turn whose process died in it. */
const recovery = (tape: HeldTape): Array<Draft> => {
  const view = viewOf(tape.entries)
  const [first] = view.entries
  const isUnfinished = first?.kind === "turn_started" && !view.entries.some((entry) => entry.kind === "turn_ended")
  const ending: Array<Draft> = isUnfinished ? [{ kind: "turn_ended", turn: first.turn, status: "interrupted" }] : []
  return [...closing(view, outcomeUnknown), ...ending]
}

type Start = Omit<EntryOf<"turn_started">, "position" | "at" | "kind">

/** Makes the function that runs a turn's work as the one writer of its tape. */
export const makeInSession = (store: TapeStore["Service"]) => {
  const openTape = makeOpenTape(store)

  const hold = Effect.fnUntraced(function* <A extends { readonly status: "done" | "waiting" }, E, R>(
    id: TapeId,
    start: Start,
    work: (tape: HeldTape) => Effect.Effect<A, E, R>
  ) {
    const holding = yield* Holding
    if (
      holding.some(
        (held) =>
          held.store === store &&
          held.tape.isOpen &&
          held.tape.id.namespace === id.namespace &&
          held.tape.id.session === id.session
      )
    ) {
      const message = `A turn of session "${id.session}" started another on the same session, which would wait for it forever. Use another session.`
      return yield* new InvalidInput({ message })
    }
    const tape = yield* openTape(id)
    const repairs = recovery(tape)
    if (repairs.length > 0) yield* tape.append(...repairs)
    tape.defer({ kind: "turn_started", ...start })

    const end = (exit: Exit.Exit<A, E>) => {
      const status = statusOf(exit)
      const error = Exit.isFailure(exit) && status === "failed" ? errorJson(Cause.squash(exit.cause)) : undefined
      // When a commit has failed, a tool may have finished with nothing to show it.
      const ending = tape.append(
        ...closing(viewOf(tape.entries), error?.tag === "StoreError" ? outcomeUnknown : cancelled),
        {
          kind: "turn_ended",
          turn: start.turn,
          status,
          error
        }
      )
      // The first error is the one to report, and the next turn ends this one if it must.
      return Exit.isSuccess(exit) ? ending : Effect.ignore(ending)
    }
    return yield* work(tape).pipe(Effect.provideService(Holding, [...holding, { store, tape }]), Effect.onExit(end))
  }, Effect.scoped)

  const lastSender = new Map<string, Latch.Latch>()

  /** `send` runs once the tape is released, so that it delays no turn, and after the session's earlier ones. */
  return <A extends { readonly status: "done" | "waiting" }, B, E, E2, R, R2>(
    id: TapeId,
    start: Start,
    work: (tape: HeldTape) => Effect.Effect<A, E, R>,
    send: (done: A) => Effect.Effect<B, E2, R2>
  ) =>
    Sending.use((around) => {
      const key = tapeKey(id)
      const sent = Latch.makeUnsafe()
      let earlier: Latch.Latch | undefined
      const queueUp = () => {
        // A turn that a sender starts on its own session cannot wait for that sender.
        if (around.includes(key)) return
        earlier = lastSender.get(key)
        lastSender.set(key, sent)
      }
      return hold(id, start, (tape) => Effect.tap(work(tape), Effect.sync(queueUp))).pipe(
        Effect.tap(() => earlier?.await ?? Effect.void),
        Effect.flatMap((done) => Effect.provideService(send(done), Sending, [...around, key])),
        Effect.ensuring(
          Effect.sync(() => {
            sent.openUnsafe()
            if (lastSender.get(key) === sent) lastSender.delete(key)
          })
        )
      )
    })
}

export type InSession = ReturnType<typeof makeInSession>
