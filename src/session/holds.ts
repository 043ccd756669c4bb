/** A session's turns hold its tape one at a time, and then send their replies in the same order. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { InvalidInput, type StoreError } from "../core/Errors.ts"
import { makeHoldTape } from "../tape/holdTape.ts"
import { isOnShelf, shelfId, type Store, takeFromShelf } from "../tape/siblings.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import { enclosing, EnclosingTapes, type HeldTape } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { hasReply, lastTurn } from "../tape/turns.ts"
import { waitingLines } from "../tape/store/waitingLines.ts"
import { makeMembers } from "./bySession.ts"
import type { Hold, TakeOptions } from "./Sessions.ts"
import { setTimers } from "./timers.ts"

/** A turn in this process. It has a tape once it holds its session. */
export interface RunningTurn {
  readonly fiber: Fiber.Fiber<unknown, unknown>
  /** A program began it, and not a router. */
  readonly isDirect: boolean
  tape?: HeldTape
  isStopped?: boolean
  /** Whatever it holds of its session is in here, so that this can be taken from a turn that will not stop. */
  held?: Scope.Closeable
}

/**
 * Interrupts turns, and waits for them to stop. Code in a turn or an admission does not wait, since the turn that it
 * stops may be its own, or may be waiting for it.
 */
export const stopTurns = (turns: ReadonlyArray<RunningTurn>) =>
  EnclosingTapes.use((enclosing) => {
    for (const turn of turns) {
      turn.isStopped = true
      turn.fiber.interruptUnsafe()
    }
    return Effect.as(Fiber.awaitAll(enclosing.length > 0 ? [] : turns.map(({ fiber }) => fiber)), turns.length > 0)
  })

/** The replies that may not have been sent are kept in the store, so any process can send them. */
const repliesIn = (store: Store) => {
  const keyOf = (reply: string) => `unsent:${reply}`
  return {
    isUnsent: (id: TapeId, reply: string) => isOnShelf(store, id, keyOf(reply)),
    noteUnsent: (id: TapeId, reply: string) =>
      Effect.asVoid(store.enqueue(shelfId(id), { key: keyOf(reply), data: null })),
    noteSent: (id: TapeId, reply: string) =>
      Effect.catch(takeFromShelf(store, id, keyOf(reply)), ({ message }) =>
        Effect.logWarning(`A reply of session "${id.session}" was sent, and a retry may send it again: ${message}`)
      )
  }
}

export const makeHolds = (store: Store) => {
  const holdTape = makeHoldTape(store)
  const replies = repliesIn(store)
  const running = makeMembers<RunningTurn>()
  const senders = waitingLines()

  const hold = Effect.fnUntraced(function* (
    id: TapeId,
    turn: RunningTurn,
    { item, isQueued, sendsAgain }: TakeOptions
  ): Effect.fn.Return<Hold, InvalidInput | StoreError, Scope.Scope> {
    const outer = yield* enclosing(store, id)
    if (outer.some(({ isOpen }) => isOpen)) {
      const message = `A turn of session "${id.session}" started another on the same session, which would wait for it forever. Use another session.`
      return yield* new InvalidInput({ message })
    }
    const held = (turn.held = yield* Scope.fork(yield* Effect.scope))
    yield* Scope.provide(running.join(id, turn), held)
    const lease = yield* Scope.fork(held)
    const tape = (turn.tape = yield* Scope.provide(holdTape(id), lease))
    // The session may have been erased while this turn waited, and its message must not start it again.
    if (isQueued !== undefined && tape.entries.length === 0 && !(yield* isQueued)) return yield* Effect.interrupt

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
    ).pipe(Scope.provide(held))

    return {
      tape,
      expectReply: (reply, isDurable) => {
        expected = { reply, isDurable }
        return isDurable ? replies.noteUnsent(id, reply) : Effect.void
      },
      setTimers: (recorded) => setTimers(store, id, recorded),
      send: Effect.fnUntraced(function* (reply, sending) {
        yield* Scope.close(lease, Exit.void)
        // A turn that a sender starts on its own session cannot wait for that sender.
        if (outer.length === 0) yield* place.reached
        const isNoted = expected?.isDurable ?? (yield* replies.isUnsent(id, reply))
        if (expected === undefined && !isNoted && !sendsAgain) return undefined
        const sent = yield* sending
        expected = undefined
        if (isNoted) yield* Effect.uninterruptible(replies.noteSent(id, reply))
        return sent
      })
    }
  })

  return { hold, holdTape, running }
}
