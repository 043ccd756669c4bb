import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { LimitError } from "../core/Errors.ts"
import type { View } from "./View.ts"

/** What one turn of an agent may do. */
export interface Limits {
  /** Model calls. */
  readonly steps: number
  /** Steps in a row that may ask for exactly the same calls. */
  readonly repeats: number
  /** Calls of one step that run at once. */
  readonly concurrency: number
  /** The tokens that a request may hold. Context is compacted at four fifths of it. */
  readonly contextTokens: number
  /** How long a guard may take before it counts as a denial. */
  readonly guardTimeout: Duration.Input
}

export const defaultLimits: Limits = {
  steps: 100,
  repeats: 5,
  concurrency: 8,
  contextTokens: 128_000,
  guardTimeout: "30 seconds"
}

/** How deeply tools may call tools. */
export const MAX_CALL_DEPTH = 16

/** Fails when there is no room for another step. */
export const checkSteps = ({ name, limits: { steps } }: { name: string; limits: Limits }, view: View) => {
  if (view.replies.length < steps) return Effect.void
  const message = `Agent "${name}" did not finish within ${steps} steps. Raise limits.steps, or send another message to go on.`
  return Effect.fail(new LimitError({ reason: "steps", message }))
}
