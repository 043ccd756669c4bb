/** A suite is a list of named Effects, so it needs no test framework. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { deepStrictEqual } from "node:assert"
import { describe } from "../../core/Errors.ts"

/** The error of a conformance case whose implementation does not do what its contract says. */
export class NotConforming extends Data.TaggedError("NotConforming")<{
  readonly message: string
  readonly cause: unknown
}> {}

/** One test of a conformance suite: its name, and the Effect for your test runner to run. */
export interface Case {
  readonly name: string
  readonly run: Effect.Effect<void, NotConforming>
}

/** The body of a case. It may throw, as `node:assert` does. */
export type Steps = Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>

export const makeCase = (name: string, work: Effect.Effect<unknown, unknown, Scope.Scope>): Case => ({
  name,
  run: Effect.catchCause(Effect.asVoid(Effect.scoped(work)), (failure) => {
    const cause = Cause.squash(failure)
    return Effect.fail(new NotConforming({ message: `It does not hold that ${name}. ${describe(cause)}`, cause }))
  })
})

const plain = (value: unknown): unknown => JSON.parse(JSON.stringify(value) ?? "null")

/** Throws unless the two are equal all through. Prototypes do not count, nor fields that are `undefined`. */
export const same = (actual: unknown, expected: unknown): void => deepStrictEqual(plain(actual), plain(expected))
