/** A named hook is a few lines of sugar over middleware. The rules that several hooks share are here. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { type Answer, answer } from "../core/Answer.ts"
import type { AnyStage, Link } from "./middleware.ts"
import { blame, type Owner } from "./Owner.ts"
import type * as Stage from "./Stage.ts"

/** The stage that a hook is on, and how its handler becomes middleware. */
export interface Hook<Handler> {
  readonly stage: AnyStage
  readonly link: (handler: Handler, owner: Owner) => Link
}

/** A handler that may answer with an `A`, or with nothing. */
export type MayAnswer<I, A> = (input: I) => Answer<A | null | undefined | void>

type Work<O> = Effect.Effect<O, unknown>

/** Defines a hook on a stage that returns an Effect. */
export const hook = <Self, Name extends string, I, O, Handler>(
  stage: Stage.Stage<Self, Name, I, O>,
  middleware: (handler: Handler, owner: Owner) => Link<I, Work<O>>["run"],
  options?: { readonly isAfter: boolean }
): Hook<Handler> => ({ stage, link: (handler, owner) => ({ owner, ...options, run: middleware(handler, owner) }) })

/** Whether a handler answered. */
export const isAnswer = <A>(value: A | null | undefined | void): value is A => Predicate.isNotNullish(value)

/** The first hook that answers gives the stage's output. */
export const firstAnswer = <Self, Name extends string, I, O>(stage: Stage.Stage<Self, Name, I, O>) =>
  hook(
    stage,
    (handler: MayAnswer<I, O>) => (input, next) =>
      Effect.flatMap(
        answer(() => handler(input)),
        (output) => (isAnswer(output) ? Effect.succeed(output) : next(input))
      )
  )

/** Every hook runs, even after one has failed. The first failure is the stage's. */
export const allRun = <Self, Name extends string, I>(stage: Stage.Stage<Self, Name, I, void>) =>
  hook(stage, (handler: (input: I) => Answer<unknown>, owner) =>
    Effect.fnUntraced(function* (input, next) {
      const own = yield* Effect.exit(answer(() => handler(input)))
      const rest = yield* Effect.exit(next(input))
      return yield* Exit.isFailure(own) ? Effect.failCause(blame(own.cause, stage.stageName, owner)) : rest
    })
  )
