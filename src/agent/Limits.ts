import type * as Duration from "effect/Duration"

/** What one turn of an agent may do. */
export interface Limits {
  /** Model calls. */
  readonly steps: number
  /** Steps in a row that may ask for exactly the same calls. */
  readonly repeats: number
  /** Calls of one step that run at once. */
  readonly concurrency: number
  /** How long a guard may take before it counts as a denial. */
  readonly guardTimeout: Duration.Input
}

export const defaultLimits: Limits = { steps: 100, repeats: 5, concurrency: 8, guardTimeout: "30 seconds" }

/** How deeply tools may call tools. */
export const MAX_CALL_DEPTH = 16
