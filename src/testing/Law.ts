import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { type Answer, answer, type ServicesOf } from "../core/Answer.ts"
import { describe } from "../core/Errors.ts"
import type { Run } from "./Run.ts"

type Finding = boolean | string | undefined | void

/**
 * A property that must hold in every simulated run. Make one with `Test.law`. It may read the services `R` of the fake
 * world.
 */
export interface Law<out R = never> {
  readonly name: string
  /** Gives how the law was broken, or nothing if it holds. */
  readonly check: (run: Run) => Effect.Effect<string | undefined, never, R>
  /** @internal For `Test.sometimes`: whether a run has reached its case. */
  readonly reached?: (run: Run) => Effect.Effect<boolean, never, R>
}

/**
 * Makes a law for `Test.check` or `Test.simulate`. The law holds if `check` returns `true` or nothing. It is broken by
 * `false`, by a string that says why, or by a throw, as from `expect`.
 */
export const law = <Out extends Answer<Finding>>(name: string, check: (run: Run) => Out): Law<ServicesOf<Out>> => ({
  name,
  check: (run) =>
    Effect.matchCause(
      answer<Finding>(() => check(run)),
      {
        onSuccess: (found) =>
          found === true || found === undefined ? undefined : found || "Its check returned false.",
        onFailure: (cause) => describe(Cause.squash(cause))
      }
    )
})

/** Makes a law that at least one run of a check must satisfy the predicate, or the check fails. List it in `laws`. */
export const sometimes = <Out extends Answer<boolean>>(
  name: string,
  predicate: (run: Run) => Out
): Law<ServicesOf<Out>> => ({
  name,
  check: () => Effect.undefined,
  reached: (run) => Effect.orDie(answer<boolean>(() => predicate(run)))
})
