import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { addUsage, noUsage, Usage } from "./Usage.ts"

/** What a turn and those below it have taken out of a budget. */
export const Spent = Schema.Struct({
  steps: Schema.Natural,
  /** Reported tokens, with an estimate for each call whose provider reported none. */
  tokens: Schema.Finite,
  /** `null` is unknown, which is not zero. */
  cost: Schema.NullOr(Schema.Finite),
  usage: Usage
})
export type Spent = typeof Spent.Type

export const nothingSpent: Spent = { steps: 0, tokens: 0, cost: 0, usage: noUsage }

export const addSpent = (a: Spent, b: Spent): Spent => ({
  steps: a.steps + b.steps,
  tokens: a.tokens + b.tokens,
  cost: a.cost === null || b.cost === null ? null : a.cost + b.cost,
  usage: addUsage(a.usage, b.usage)
})

/**
 * What one turn may spend, together with all its children. Past a bound, the turn fails with `LimitError`. `Infinity`
 * lifts a bound.
 */
export interface Budget {
  /** The most steps, each of which is a model call and its tool calls. The default is 200. */
  readonly steps: number
  /** The most input and output tokens, summed over every model call. The default is 20 million. */
  readonly tokens: number
  /** The most time at work, by default one hour. Waiting for a person does not count. */
  readonly time: Duration.Input
  /** The most levels of children. The default is 4. */
  readonly depth: number
  /**
   * The highest cost, in the currency of the runtime's `prices`. List prices are in US dollars. By default there is no
   * bound.
   */
  readonly money: number
}

/** Bounds on what a turn may spend, as they are recorded. `time` is in milliseconds. A bound that is left out is the agent's own. */
export const Bounds = Schema.Struct({
  steps: Schema.optional(Schema.Finite),
  tokens: Schema.optional(Schema.Finite),
  time: Schema.optional(Schema.Finite),
  depth: Schema.optional(Schema.Finite),
  money: Schema.optional(Schema.Finite)
})
export type Bounds = typeof Bounds.Type

/** What one reply of a model is charged. */
export const Charge = Schema.Struct({
  usage: Usage,
  /** What the budget was charged, where the provider did not report all the usage. */
  estimatedTokens: Schema.optional(Schema.Finite),
  cost: Schema.optional(Schema.Finite)
})
export type Charge = typeof Charge.Type

export const spentOn = ({ usage, estimatedTokens, cost }: Charge): Spent => ({
  steps: 0,
  tokens: estimatedTokens ?? (usage.inputTokens ?? 0) + (usage.outputTokens ?? 0),
  // A hook that answers in the model's place costs nothing at any price.
  cost: cost ?? (usage.inputTokens === 0 && usage.outputTokens === 0 ? 0 : null),
  usage
})
