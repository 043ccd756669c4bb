import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { ModelService } from "../../stage/Model.ts"

/** What one turn of an agent may do. */
export interface Limits {
  /** Steps in a row that may ask for exactly the same calls. */
  readonly repeats: number
  /** How often an answer that does not fit the output Schema is sent back to the model. */
  readonly corrections: number
  /** Calls of one step that run at once. */
  readonly concurrency: number
  /** The tokens that a request may hold, by default the model's context window. Context is compacted at four fifths of it. */
  readonly contextTokens: number
  /** How long a guard may take before it counts as a denial. */
  readonly guardTimeout: Duration.Input
}

/** An agent's limits, where only the model can say how large its context is. */
export type OwnLimits = Omit<Limits, "contextTokens"> & Partial<Pick<Limits, "contextTokens">>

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
  guardTimeout: "30 seconds"
}

/** How deeply tools may call tools. */
export const MAX_CALL_DEPTH = 16
