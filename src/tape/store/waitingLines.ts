/** First come, first served, for each key. A key that nobody holds costs no memory. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"

/** A place in a line. */
export interface Place {
  /** Whether the line was empty. */
  readonly first: boolean
  /** Waits until everyone ahead has left. */
  readonly reached: Effect.Effect<void>
  /** Gives the place up, reached or not. */
  readonly leave: Effect.Effect<void>
}

export const waitingLines = () => {
  const lines = new Map<string, Set<Deferred.Deferred<void>>>()

  const joinUnsafe = (key: string): Place => {
    const line = lines.get(key) ?? new Set()
    const turn = Deferred.makeUnsafe<void>()
    lines.set(key, line.add(turn))
    return {
      first: line.size === 1,
      // A Deferred resumes its waiter on the leaver's stack, which a long line would overflow without the yield.
      reached: line.size === 1 ? Effect.void : Effect.andThen(Deferred.await(turn), Effect.yieldNow),
      leave: Effect.sync(() => {
        if (!line.delete(turn)) return
        const [first] = line
        if (first === undefined) lines.delete(key)
        else Deferred.doneUnsafe(first, Effect.void)
      })
    }
  }
  const join = (key: string) => Effect.sync(() => joinUnsafe(key))

  return {
    joinUnsafe,
    /** Waits for the key, and holds it until the scope closes. */
    hold: (key: string) =>
      Effect.flatMap(
        Effect.acquireRelease(join(key), (place) => place.leave),
        (place) => place.reached
      ),
    /** Waits for the key, then runs the effect to its end. */
    alone: <A, E>(key: string, effect: Effect.Effect<A, E>) =>
      Effect.acquireUseRelease(
        join(key),
        (place) => Effect.andThen(place.reached, Effect.uninterruptible(effect)),
        (place) => place.leave
      )
  }
}

/** Releases what the effect acquired as soon as it fails or is interrupted, not only when the caller's scope closes. */
export const allOrNothing = <A, E>(acquire: Effect.Effect<A, E, Scope.Scope>): Effect.Effect<A, E, Scope.Scope> =>
  Effect.flatMap(Effect.flatMap(Effect.scope, Scope.fork), (scope) =>
    Effect.onError(Scope.provide(acquire, scope), (cause) => Scope.close(scope, Exit.failCause(cause)))
  )
