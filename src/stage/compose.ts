/** Puts plugins' middleware around a stage. Named hooks come through here too: each is a link. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { AnyStage, Run } from "./define.ts"
import { blame, label, leave, type Owner } from "./Owner.ts"

/** One piece of middleware on a stage from `I` to `Work`, an Effect or a Stream. */
export interface Link<I = unknown, Work = unknown> {
  readonly owner: Owner
  /** An after-hook, which fires even when a hook outside it has stopped the chain. */
  readonly isAfter?: boolean
  /** `stop(input, outcome)` skips everything inside but the after-hooks, and gives that outcome. */
  run(input: I, next: (input: I) => Work, stop: (input: I, outcome: Work) => Work): Work
}

const authors = new WeakMap<object, ReadonlyArray<string>>()

/** The contributions that made this value out of the original, in the order that they did. */
export const rewrittenBy = (value: unknown): ReadonlyArray<string> =>
  (Predicate.isObjectKeyword(value) && authors.get(value)) || []

const credit = <A>(owner: Owner, before: unknown, after: A): A => {
  if (after !== before && Predicate.isObjectKeyword(after)) authors.set(after, [...rewrittenBy(before), label(owner)])
  return after
}

/** A link is credited with the input that it passes on. This credits it with the output that it changes, too. */
export const creditingOutput = <I, O, E>(link: Link<I, Effect.Effect<O, E>>): Link<I, Effect.Effect<O, E>> => ({
  ...link,
  run(input, next, stop) {
    let given: O | undefined
    const noting = (changed: I) => Effect.map(next(changed), (output) => (given = output))
    return Effect.map(link.run(input, noting, stop), (output) => credit(link.owner, given, output))
  }
})

/** The first link is outermost. Each runs among its own plugin's services, and is blamed for its own defects. */
export const compose = (stage: AnyStage, base: Run, links: ReadonlyArray<Link>, provider?: Owner): Run => {
  const { flow } = stage["~stage"]
  const centre: Run = (input) =>
    flow(
      () => base(input),
      provider?.enter ?? leave,
      (cause) => blame(cause, stage.stageName, provider)
    )
  return links.reduceRight<Run>((inner, link, index) => {
    const afterHooks = links.slice(index + 1).filter((later) => later.isAfter)
    const stop = (input: unknown, outcome: unknown) => compose(stage, () => outcome, afterHooks)(input)
    return (input) =>
      flow(
        () => link.run(input, (changed) => inner(credit(link.owner, input, changed)), stop),
        link.owner.enter,
        (cause) => blame(cause, stage.stageName, link.owner)
      )
  }, centre)
}
