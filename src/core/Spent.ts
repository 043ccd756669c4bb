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

/** What one turn may spend, with all the turns below it. `Infinity` lifts a bound. */
export interface Budget {
  readonly steps: number
  /** Input and output tokens, summed over every model call. */
  readonly tokens: number
  /** Time at work. Waiting for a person does not count. */
  readonly time: Duration.Input
  /** Levels of children. */
  readonly depth: number
  /** In the currency of the runtime's `prices`. List prices are in US dollars. */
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
