/** A handler may answer with a plain value, an Effect or a Promise, so that a small plugin stays small. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"

/** What a hook, guard or handler may return: a plain value, a Promise or an Effect. */
export type Answer<A> = A | Effect.Effect<A, unknown, unknown> | PromiseLike<A>

/** The services that an answer needs. */
export type ServicesOf<Out> = Out extends Effect.Effect<unknown, unknown, infer R> ? R : never

/** The errors that an answer can fail with. */
export type ErrorOf<Out> = Out extends Effect.Effect<unknown, infer E, unknown> ? E : never

/** Calls a handler. A throw or a rejection is a defect. */
export const answer = <A>(handler: () => Answer<A>): Effect.Effect<A, unknown> =>
  Effect.suspend(() => {
    const out = handler()
    // The builder has already added this Effect's services to its plugin's type.
    if (Effect.isEffect(out)) return out as Effect.Effect<A, unknown>
    return Predicate.isPromiseLike(out) ? Effect.promise(() => out as PromiseLike<A>) : Effect.succeed(out as A)
  })
