/** A stage is a service with one function and a default Layer. It can be wrapped, replaced or hooked. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import type { Tagged, TurnError } from "../core/Errors.ts"
import { type AnyStage, keyOfStage, type Run, type StageKey, suspend, wrapped } from "./middleware.ts"
import { captureScope } from "./pluginScope.ts"
import type { Turn } from "./Turn.ts"

/** Middleware for a stage that returns an Effect. It may call `next` never, once or several times. */
export type Middleware<I, O, E = Tagged, R = Turn> = (
  input: I,
  next: (input: I) => Effect.Effect<O, TurnError>
) => Effect.Effect<NoInfer<O>, E, R>

/** Middleware for a stage that returns a Stream. It may call `next` never, once or several times. */
export type StreamMiddleware<I, O, E = Tagged, R = Turn> = (
  input: I,
  next: (input: I) => Stream.Stream<O, TurnError>
) => Stream.Stream<NoInfer<O>, E, R>

type Wrapper<Self, R> = <E, RIn>(layer: Layer.Layer<Self, E, RIn>) => Layer.Layer<Self, E, RIn | Exclude<R, Turn>>

/** A stage whose function returns an Effect. */
export interface Stage<Self, Name extends string, I, O>
  extends
    Context.ServiceClass<Self, StageKey<Name>, (input: I) => Effect.Effect<O, Tagged, Turn>>,
    Omit<AnyStage, "key"> {
  /** The stage's default Layer. */
  readonly layer: Layer.Layer<Self>
  /** Runs the stage as this turn's agent has it, with all its middleware. */
  readonly run: (input: I) => Effect.Effect<O, TurnError, Turn>
  /** Puts middleware around a Layer of this stage, without a plugin. */
  readonly wrap: <E extends Tagged = never, R = never>(middleware: Middleware<I, O, E, R>) => Wrapper<Self, R>
}

/** A stage whose function returns a Stream. */
export interface StreamStage<Self, Name extends string, I, O>
  extends
    Context.ServiceClass<Self, StageKey<Name>, (input: I) => Stream.Stream<O, Tagged, Turn>>,
    Omit<AnyStage, "key"> {
  /** The stage's default Layer. */
  readonly layer: Layer.Layer<Self>
  /** Runs the stage as this turn's agent has it, with all its middleware. */
  readonly run: (input: I) => Stream.Stream<O, TurnError, Turn>
  /** Puts middleware around a Layer of this stage, without a plugin. */
  readonly wrap: <E extends Tagged = never, R = never>(middleware: StreamMiddleware<I, O, E, R>) => Wrapper<Self, R>
}

const define = (stageName: string, byDefault: Run, isStream: boolean): unknown => {
  const key = Context.Service<never, Run>(keyOfStage(stageName))
  const stage: AnyStage = { key: key.key, stageName, "~stage": { isStream, byDefault } }
  const run: Run = (input) => suspend(stage, (services) => (Context.getOrUndefined(services, key) ?? byDefault)(input))
  const wrap = (middleware: (input: unknown, next: Run) => unknown) => (layer: Layer.Layer<never>) =>
    Effect.zipWith(key, captureScope, (inner, enter) =>
      wrapped(stage, inner, { enter, run: (input, next) => middleware(input, next) })
    ).pipe(Layer.effect(key), Layer.provide(layer))
  return Object.assign(key, stage, { layer: Layer.succeed(key, byDefault), run, wrap })
}

// The casts below give `define`'s erased members the types of the default that it was given.

/**
 * Defines a stage that other plugins can wrap or replace, given its name and its default function.
 *
 * @example
 * class Rank extends Stage.make<Rank, Array<string>, Array<string>>()("Rank", Effect.succeed) {}
 */
export const make =
  <Self, I, O>() =>
  <const Name extends string>(name: Name, byDefault: (input: I) => Effect.Effect<O, Tagged, Turn>) =>
    define(name, byDefault as Run, false) as Stage<Self, Name, I, O>

/** Defines a stage whose function returns a Stream. */
export const makeStream =
  <Self, I, O>() =>
  <const Name extends string>(name: Name, byDefault: (input: I) => Stream.Stream<O, Tagged, Turn>) =>
    define(name, byDefault as Run, true) as StreamStage<Self, Name, I, O>
