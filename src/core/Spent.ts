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

/** One model call, as its entry has it. */
export interface Charge {
  readonly usage: Usage
  readonly estimatedTokens?: number | undefined
  readonly cost?: number | undefined
}

export const spentOn = ({ usage, estimatedTokens, cost }: Charge): Spent => ({
  steps: 0,
  tokens: estimatedTokens ?? (usage.inputTokens ?? 0) + (usage.outputTokens ?? 0),
  // A hook that answers in the model's place costs nothing at any price.
  cost: cost ?? (usage.inputTokens === 0 && usage.outputTokens === 0 ? 0 : null),
  usage
})
