/** The seam between the adapters and the network: post a body, and be handed the response as it arrives. */
import type * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Redacted from "effect/Redacted"
import { describe } from "../../core/Errors.ts"
import type { Deadline } from "../wire/Deadline.ts"

/** Where requests go. Both parts may hold credentials. */
export type Target = Redacted.Redacted<{ readonly url: string; readonly headers: Readonly<Record<string, string>> }>

/** Takes one response. */
export interface Receiver {
  readonly head: (status: number, headers: Readonly<Record<string, unknown>>) => void
  /** Takes what one network read brought. `false` abandons the response, and its connection. */
  readonly read: (bytes: ReadonlyArray<Uint8Array>) => boolean
}

/** Posts JSON and follows no redirect. It ends with the response or at the deadline, or fails with the network's own words. */
export type Transport = (body: Uint8Array, receiver: Receiver, deadline: Deadline) => Effect.Effect<void, string>

/** The innermost cause says what happened; the outer ones hold the request, and so its credentials. */
export const rootCause = (error: unknown): string => {
  if (error instanceof AggregateError && error.errors.length > 0) return rootCause(error.errors[0])
  return Predicate.hasProperty(error, "cause") && error.cause instanceof Error
    ? rootCause(error.cause)
    : describe(error)
}
