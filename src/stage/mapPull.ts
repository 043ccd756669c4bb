import type { NonEmptyReadonlyArray } from "effect/Array"
import * as Channel from "effect/Channel"
import * as Effect from "effect/Effect"
import type * as Pull from "effect/Pull"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"

/** Does in one layer what would take a Stream several operators, each of which costs something on every step. */
export const mapPull = <A, E, R, B, E2>(
  stream: Stream.Stream<A, E, R>,
  change: (
    pull: Pull.Pull<NonEmptyReadonlyArray<A>, E>,
    scope: Scope.Scope
  ) => Effect.Effect<Pull.Pull<NonEmptyReadonlyArray<B>, E2>>
): Stream.Stream<B, Pull.ExcludeDone<E2>, R> =>
  Stream.fromChannel(
    Channel.fromTransform((upstream, scope) =>
      Effect.flatMap(Channel.toTransform(Stream.toChannel(stream))(upstream, scope), (pull) => change(pull, scope))
    )
  )

/** `Stream.unwrap` for an Effect that takes no time, which therefore need not wait for the first pull. */
export const unwrapNow = <A, E, R, R2>(
  making: Effect.Effect<Stream.Stream<A, E, R>, never, R2>
): Stream.Stream<A, E, R | R2> =>
  Stream.fromChannel(
    Channel.fromTransform((upstream, scope) =>
      Effect.flatMap(making, (stream) => Channel.toTransform(Stream.toChannel(stream))(upstream, scope))
    )
  )
