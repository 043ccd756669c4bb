import type { NonEmptyReadonlyArray } from "effect/Array"
import type * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"

/** Hands events to the consumer, and waits until it asks for more. Never call it uninterruptibly. */
export type Emit<A> = (events: NonEmptyReadonlyArray<A>) => Effect.Effect<void>

/**
 * A Stream of what an Effect emits. Unlike `Stream.callback`, the Effect never gets ahead of the consumer: one who
 * stops at a `tool_call` event stops that tool from running.
 */
export const emitting = <A, E, R>(produce: (emit: Emit<A>) => Effect.Effect<unknown, E, R>): Stream.Stream<A, E, R> =>
  Channel.fromTransform(
    Effect.fnUntraced(function* (_upstream, scope) {
      const queue = yield* Queue.make<A, E | Cause.Done>()
      const wanted = Latch.makeUnsafe()
      const emit: Emit<A> = (events) =>
        Effect.suspend(() => {
          wanted.closeUnsafe()
          Queue.offerAllUnsafe(queue, events)
          Queue.flushUnsafe(queue)
          return wanted.await
        })
      yield* Effect.forkIn(Queue.into(produce(emit), queue), scope, { startImmediately: true })
      return Effect.suspend(() => {
        if (Queue.sizeUnsafe(queue) === 0) wanted.openUnsafe()
        return Queue.takeAll(queue)
      })
    })
  ).pipe(Stream.fromChannel)
