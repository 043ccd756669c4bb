/** What a turn and all its children may spend between them, what a model call costs, and an agent's other limits. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { InvalidInput } from "../../core/Errors.ts"
import type { Message } from "../../core/Message.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { Bounds, Budget, Charge } from "../../core/Spent.ts"
import { noUsage, type Usage } from "../../core/Usage.ts"
import type { ModelService } from "../../stage/Model.ts"
import { estimate, ofMessage } from "../model/size.ts"

export const defaultBudget: Budget = { steps: 200, tokens: 20_000_000, time: "1 hour", depth: 4, money: Infinity }

/** A child has no bounds of its own but those that it declares. */
export const noBudget: Budget = { steps: Infinity, tokens: Infinity, time: Infinity, depth: Infinity, money: Infinity }

/** A budget as it is recorded. JSON has no `Infinity`, so the largest number stands for that. */
export const boundsOf = (budget: Partial<Budget>): Bounds =>
  Object.fromEntries(
    Object.entries({ ...budget, time: budget.time === undefined ? undefined : Duration.toMillis(budget.time) }).flatMap(
      ([name, bound]) => (bound === undefined ? [] : [[name, Math.min(bound, Number.MAX_VALUE)]])
    )
  )

/** The bounds of a budget that was given for one turn. */
export const checkBudget = (budget: Partial<Budget> | undefined): Effect.Effect<Bounds | undefined, InvalidInput> => {
  if (budget === undefined) return Effect.undefined
  const problem = problemWith({
    ...defaultBudget,
    ...Record.filter(budget as Record<string, never>, Predicate.isNotUndefined)
  })
  return problem
    ? Effect.fail(new InvalidInput({ message: `The turn sets ${problem}` }))
    : Effect.succeed(boundsOf(budget))
}

/** What is wrong with a budget, if anything. */
export const problemWith = ({ time, money, depth, ...counts }: Budget): string | undefined => {
  const stray = Object.keys(counts).find((name) => !(name in defaultBudget))
  if (stray !== undefined) return `budget.${stray}, which is none of ${Object.keys(defaultBudget).join(", ")}.`
  const isWhole = (count: number) => Math.floor(count) === count
  const [name, count] = Object.entries(counts).find(([, each]) => !(each >= 1 && isWhole(each))) ?? []
  if (name !== undefined) return `budget.${name} to ${count}. It must be a whole number, 1 or more.`
  if (!(depth >= 0 && isWhole(depth))) return `budget.depth to ${depth}. It must be a whole number, 0 or more.`
  if (!(money > 0)) return `budget.money to ${money}. It must be more than 0.`
  if (!Option.exists(Duration.fromInput(time), Duration.isPositive))
    return `budget.time to ${JSON.stringify(time)}. It must be a duration, such as "10 minutes".`
  return undefined
}

/** A model's price for a million tokens. Cached tokens cost as much as other input, unless they have a price here. */
export interface Price {
  readonly input: number
  readonly output: number
  readonly cacheRead?: number | undefined
  readonly cacheWrite?: number | undefined
}

/** By `provider:model`. */
export type Prices = ReadonlyMap<string, Price>

export const isPrice = ({ input, output, cacheRead = 0, cacheWrite = 0 }: Price) =>
  [input, output, cacheRead, cacheWrite].every((each) => Number.isFinite(each) && each >= 0)

const costOf = ({ inputTokens, outputTokens, cacheReadTokens = 0, cacheWriteTokens = 0 }: Usage, price?: Price) => {
  if (price === undefined || inputTokens === null || outputTokens === null) return undefined
  const { input, output, cacheRead = input, cacheWrite = input } = price
  const fresh = Math.max(0, inputTokens - cacheReadTokens - cacheWriteTokens)
  return (fresh * input + cacheReadTokens * cacheRead + cacheWriteTokens * cacheWrite + outputTokens * output) / 1e6
}

export const chargeFor = (
  request: ModelRequest,
  { message, usage, cost }: ModelReply,
  price: Price | undefined
): Charge => {
  const { inputTokens, outputTokens } = usage
  const isReported = inputTokens !== null && outputTokens !== null
  return {
    usage,
    estimatedTokens: isReported ? undefined : (inputTokens ?? estimate(request)) + (outputTokens ?? ofMessage(message)),
    cost: price === undefined ? cost : costOf(usage, price)
  }
}

/** What a call with no reported usage has cost, by estimate: its whole request, and what the model has said. */
export const estimatedCharge = Effect.fnUntraced(function* (
  model: ModelService,
  request: ModelRequest,
  said: Message,
  prices: Prices
) {
  const guess = { inputTokens: estimate(request), outputTokens: ofMessage(said) }
  const facts = yield* model.facts ?? Effect.undefined
  const cost = costOf(guess, prices.get(model.id)) ?? (yield* facts?.costOf?.(guess) ?? Effect.undefined)
  // An unknown cost would stop the turn's next attempt, if that has a budget of money.
  return { usage: noUsage, estimatedTokens: guess.inputTokens + guess.outputTokens, cost: cost ?? 0 } satisfies Charge
})

/**
 * Limits on an agent's loop, for the `limits` option of `Agent.make`. Steps, tokens, time and money are in `Budget`.
 */
export interface Limits {
  /** How many steps in a row may make the same calls and get the same results. The default is 5. */
  readonly repeats: number
  /** How often an answer that does not fit the `output` Schema is sent back to the model. The default is 3. */
  readonly corrections: number
  /** How many tool calls of one step run at once. The default is 8. */
  readonly concurrency: number
  /** The tokens that a request may hold, by default the model's context window. Context is compacted at four fifths of it. */
  readonly contextTokens: number
  /** The most turns for which an image or a file is in context, counting its own. By default there is no limit. */
  readonly attachmentTurns?: number
  /**
   * The most tools that a request lists, by default 128. With more, the model is given a search that loads them as
   * needed.
   */
  readonly tools?: number
  /** How long a guard may take before that counts as a denial. The default is 30 seconds. */
  readonly guardTimeout: Duration.Input
}

/** An agent's limits, where only the model can say how large its context is. */
export type OwnLimits = Omit<Limits, "contextTokens"> &
  Partial<Pick<Limits, "contextTokens">> & { readonly tools: number }

/** For a model whose context window is not known. */
export const ASSUMED_CONTEXT = 128_000

export const contextTokensOf = ({ contextTokens }: OwnLimits, { facts }: ModelService): Effect.Effect<number> =>
  contextTokens !== undefined || facts === undefined
    ? Effect.succeed(contextTokens ?? ASSUMED_CONTEXT)
    : Effect.map(facts, (known) => known.contextTokens ?? ASSUMED_CONTEXT)

export const defaultLimits: OwnLimits = {
  repeats: 5,
  corrections: 3,
  concurrency: 8,
  tools: 128,
  guardTimeout: "30 seconds"
}

/** How deeply tools may call tools. */
export const MAX_CALL_DEPTH = 16
