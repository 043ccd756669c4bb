import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Pull from "effect/Pull"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/** Hands events to the consumer, and waits until it asks for more. Never call it uninterruptibly. */
export type Emit<A> = (events: Arr.NonEmptyReadonlyArray<A>) => Effect.Effect<void>

type Produce<A, E, R> = (emit: Emit<A>, push: (events: ReadonlyArray<A>) => void) => Effect.Effect<unknown, E, R>

const start = Effect.fnUntraced(function* <A, E, R>(produce: Produce<A, E, R>, scope: Scope.Scope) {
  // Two latches and not a Queue, which would spend a trip round the event loop on each hand-over.
  const [wanted, arrived] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  let ready: Array<A> = []
  const push = (events: ReadonlyArray<A>) => {
    for (const event of events) ready.push(event)
    wanted.closeUnsafe()
    arrived.openUnsafe()
  }
  const emit: Emit<A> = (events) => Effect.suspend(() => (push(events), wanted.await))
  const producer = yield* Effect.forkIn(produce(emit, push), scope, { startImmediately: true })
  producer.addObserver(() => arrived.openUnsafe())
  const pull: Pull.Pull<Arr.NonEmptyReadonlyArray<A>, E> = Effect.suspend(() => {
    const events = ready
    ready = []
    if (Arr.isReadonlyArrayNonEmpty(events)) return Effect.succeed(events)
    const ended = producer.pollUnsafe()
    if (ended !== undefined) return Effect.andThen(ended, Cause.done())
    arrived.closeUnsafe()
    wanted.openUnsafe()
    return Effect.andThen(arrived.await, pull)
  })
  return pull
})

/**
 * A Stream of what an Effect emits. Unlike `Stream.callback`, the Effect never gets ahead of the consumer: one who
 * stops at a `tool_call` event stops that tool from running. `push` is for a source that cannot wait.
 */
export const emitting = <A, E, R>(produce: Produce<A, E, R>): Stream.Stream<A, E, R> =>
  Stream.fromChannel(Channel.fromTransform((_upstream, scope) => start(produce, scope)))
