/** A session's turns hold its tape one at a time, and then send their replies in the same order. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import * as Scope from "effect/Scope"
import { InvalidInput } from "../core/Errors.ts"
import { type HoldTape, makeHoldTape } from "../tape/holdTape.ts"
import type { Store } from "../tape/siblings.ts"
import { tapeKey } from "../tape/storeRules.ts"
import { enclosing, EnclosingTapes, type HeldTape } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { hasReply, lastTurn } from "../tape/turns.ts"
import { waitingLines } from "../tape/waitingLines.ts"
import { makeMembers } from "./bySession.ts"
import { enqueue, keyOf } from "./Inbox.ts"
import type { Hold, TakeOptions } from "./Sessions.ts"

/** A turn in this process. It has a tape once it holds its session. */
export interface RunningTurn {
  readonly fiber: Fiber.Fiber<unknown, unknown>
  /** A program began it, and not a router. */
  readonly isDirect: boolean
  tape?: HeldTape
  isStopped?: boolean
}

/** Interrupts turns, and waits for them to stop. Code cannot wait for a turn that it is running in. */
export const stopTurns = (turns: ReadonlyArray<RunningTurn>) =>
  EnclosingTapes.use((enclosing) => {
    for (const turn of turns) {
      turn.isStopped = true
      turn.fiber.interruptUnsafe()
    }
    const others = turns.filter(({ tape }) => tape === undefined || !enclosing.includes(tape))
    return Effect.as(Fiber.awaitAll(others.map(({ fiber }) => fiber)), turns.length > 0)
  })

/** A reply that may not have been sent is an item in its session's inbox, so any process can send it. */
const makeReplies = Effect.fnUntraced(function* (store: Store, holdTape: HoldTape) {
  const recording = yield* FiberMap.make<string>()
  const itemOf = ({ session }: TapeId, id: string) => ({ kind: "unsent", id, session }) as const
  const isQueued = (id: TapeId, key: string) =>
    Effect.map(store.inbox(id), (items) => items.some((item) => item.key === key))

  const record = Effect.fnUntraced(function* (id: TapeId, key: string) {
    const tape = yield* holdTape(id)
    if (yield* isQueued(id, key)) yield* tape.commit([{ kind: "handled", key, status: "done" }], [key])
  }, Effect.scoped)

  return {
    noteUnsent: (id: TapeId, reply: string) => Effect.asVoid(enqueue(store, id, itemOf(id, reply))),
    isUnsent: (id: TapeId, reply: string) =>
      FiberMap.hasUnsafe(recording, tapeKey(id) + reply)
        ? Effect.succeed(false)
        : isQueued(id, keyOf(itemOf(id, reply))),
    /** It needs the tape, which a later turn may hold for long, so it gives the fiber that does it. */
    noteSent: (id: TapeId, reply: string) =>
      record(id, keyOf(itemOf(id, reply))).pipe(
        Effect.catch(({ message }) =>
          Effect.logWarning(`A reply of session "${id.session}" was sent, and may be sent again: ${message}`)
        ),
        FiberMap.run(recording, tapeKey(id) + reply)
      )
  }
})

export const makeHolds = Effect.fnUntraced(function* (store: Store) {
  const holdTape = makeHoldTape(store)
  const replies = yield* makeReplies(store, holdTape)
  const running = makeMembers<RunningTurn>()
  const senders = waitingLines()

  const hold = Effect.fnUntraced(function* (id: TapeId, turn: RunningTurn, { item, sendsAgain }: TakeOptions) {
    const outer = yield* enclosing(store, id)
    if (outer.some(({ isOpen }) => isOpen)) {
      const message = `A turn of session "${id.session}" started another on the same session, which would wait for it forever. Use another session.`
      return yield* new InvalidInput({ message })
    }
    yield* running.join(id, turn)
    const lease = yield* Scope.fork(yield* Effect.scope)
    const tape = (turn.tape = yield* Scope.provide(holdTape(id), lease))

    let expected: { readonly reply: string; readonly isDurable: boolean } | undefined
    const noteIfUnsent = (exit: Exit.Exit<unknown, unknown>) => {
      // A router's turn that was interrupted is cancelled, or still has its item in the inbox.
      const isLost = Exit.isFailure(exit) && !(item !== undefined && Cause.hasInterruptsOnly(exit.cause))
      if (!isLost || expected === undefined || !hasReply(lastTurn(tape.entries)?.end)) return Effect.void
      return Effect.catch(replies.noteUnsent(id, expected.reply), ({ message }) =>
        Effect.logWarning(`A reply of session "${id.session}" was not sent, and a retry will not send it: ${message}`)
      )
    }
    const place = yield* Effect.acquireRelease(
      Effect.sync(() => senders.joinUnsafe(tapeKey(id))),
      (place, exit) => Effect.andThen(noteIfUnsent(exit), place.leave)
    )

    return {
      tape,
      expectReply: (reply, isDurable) => {
        expected = { reply, isDurable }
        return isDurable ? replies.noteUnsent(id, reply) : Effect.void
      },
      send: Effect.fnUntraced(function* (reply, sending) {
        yield* Scope.close(lease, Exit.void)
        // A turn that a sender starts on its own session cannot wait for that sender.
        if (outer.length === 0) yield* place.reached
        const isNoted = expected?.isDurable ?? (yield* replies.isUnsent(id, reply))
        if (expected === undefined && !isNoted && !sendsAgain) return undefined
        const sent = yield* sending
        expected = undefined
        const recording = isNoted ? yield* replies.noteSent(id, reply) : undefined
        if (recording !== undefined && running.of(id).size === 1) yield* Fiber.await(recording)
        return sent
      })
    } satisfies Hold
  })

  return { hold, holdTape, running }
})
