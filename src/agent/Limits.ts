import type * as Duration from "effect/Duration"

/** What one turn of an agent may do. */
export interface Limits {
  /** Steps in a row that may ask for exactly the same calls. */
  readonly repeats: number
  /** How often an answer that does not fit the output Schema is sent back to the model. */
  readonly corrections: number
  /** Calls of one step that run at once. */
  readonly concurrency: number
  /** The tokens that a request may hold. Context is compacted at four fifths of it. */
  readonly contextTokens: number
  /** How long a guard may take before it counts as a denial. */
  readonly guardTimeout: Duration.Input
}

export const defaultLimits: Limits = {
  repeats: 5,
  corrections: 3,
  concurrency: 8,
  contextTokens: 128_000,
  guardTimeout: "30 seconds"
}

/** How deeply tools may call tools. */
export const MAX_CALL_DEPTH = 16
