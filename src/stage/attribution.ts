/** Middleware that notes which plugins have changed a request or a call, so that the tape can name them. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Link } from "./middleware.ts"
import { label, type Owner } from "./Owner.ts"

/** The values belong to plugins, which copy them freely, so their authors are kept beside them. */
const authors = new WeakMap<object, ReadonlyArray<string>>()

/** The contributions that made this value out of the original, in the order that they did. */
export const rewrittenBy = (value: unknown): ReadonlyArray<string> =>
  (Predicate.isObjectKeyword(value) && authors.get(value)) || []

const credit = <A>(owner: Owner, before: unknown, after: A): A => {
  if (after !== before && Predicate.isObjectKeyword(after)) authors.set(after, [...rewrittenBy(before), label(owner)])
  return after
}

/** Credits a link with the input that it changes. */
export const creditingInput = <I, Work>(link: Link<I, Work>, owner: Owner): Link<I, Work> => ({
  ...link,
  run: (input, next, ...rest) => link.run(input, (changed) => next(credit(owner, input, changed)), ...rest)
})

/** Credits a link with the output that it changes. */
export const creditingOutput = <I, O, E>(link: Link<I, Effect.Effect<O, E>>, owner: Owner): typeof link => ({
  ...link,
  run(input, next, ...rest) {
    let given: O | undefined
    const noting = (changed: I) => Effect.map(next(changed), (output) => (given = output))
    return Effect.map(link.run(input, noting, ...rest), (output) => credit(owner, given, output))
  }
})
