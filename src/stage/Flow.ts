/** The few operations that composing middleware needs, for stages that return Effects and those that return Streams. */
import type * as Cause from "effect/Cause"
import * as Channel from "effect/Channel"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Pull from "effect/Pull"
import * as Stream from "effect/Stream"

type Enter = (context: Context.Context<never>) => Context.Context<never>
type Blame = (cause: Cause.Cause<unknown>) => Cause.Cause<unknown>

/** Calls `start` lazily, runs what it returns in the context that `enter` gives, and passes a failure to `blame`. */
export type Flow = <Work>(start: () => Work, enter: Enter, blame: Blame) => Work

const effect = (start: () => Effect.Effect<unknown, unknown>, enter: Enter, blame: Blame) =>
  Effect.suspend(() => {
    const work = start()
    return Effect.isEffect(work) ? work : Effect.die(new TypeError("it must return an Effect"))
  }).pipe(
    Effect.updateContext(enter),
    Effect.catchCause((cause) => Effect.failCause(blame(cause)))
  )

// `Stream.updateContext` can only add services, and `enter` also takes some away.
const stream = (start: () => Stream.Stream<unknown, unknown>, enter: Enter, blame: Blame) =>
  Stream.fromChannel(
    Channel.fromTransform((upstream, scope) => {
      const within = <A, E>(step: Effect.Effect<A, E>) =>
        Effect.catchCause(Effect.updateContext(step, enter), (cause) =>
          Effect.failCause(Pull.isDoneCause(cause) ? cause : blame(cause))
        )
      const open = Effect.suspend(() => {
        const work = start()
        return Stream.isStream(work)
          ? Channel.toTransform(Stream.toChannel(work))(upstream, scope)
          : Effect.die(new TypeError("it must return a Stream"))
      })
      return Effect.map(within(open), within)
    })
  )

// `Stage.make` and `Stage.makeStream` each pair a stage with the flow that matches its output.
export const effectFlow = effect as Flow
export const streamFlow = stream as Flow
