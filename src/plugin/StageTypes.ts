/** The types that middleware has, for a stage of either kind. */
import type * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type { Tagged, TurnError } from "../core/Errors.ts"

type Output<S> = S extends { readonly run: (input: never) => infer Out } ? Out : never

/** A stage's input. */
export type Input<S> = S extends { readonly run: (input: infer I) => unknown } ? I : never

/** What middleware on a stage returns. */
export type Work<S, E = unknown, R = unknown> =
  Output<S> extends Effect.Effect<infer O, unknown, unknown>
    ? Effect.Effect<O, E, R>
    : Output<S> extends Stream.Stream<infer O, unknown, unknown>
      ? Stream.Stream<O, E, R>
      : never

/** The rest of a stage's chain. */
export type Next<S> = (input: Input<S>) => Work<S, TurnError, never>

/** The services that an Effect or a Stream needs. */
export type ServicesOf<Out> =
  Out extends Effect.Effect<unknown, unknown, infer R>
    ? R
    : Out extends Stream.Stream<unknown, unknown, infer R>
      ? R
      : never

type ErrorOf<Out> =
  Out extends Effect.Effect<unknown, infer E, unknown>
    ? E
    : Out extends Stream.Stream<unknown, infer E, unknown>
      ? E
      : never

/** The tagged errors of an Effect or a Stream that are not Capstan's. */
export type OwnErrorOf<Out> = Exclude<Extract<ErrorOf<Out>, Tagged>, TurnError>
