/** The seam between the adapters and the network: post a body, and be handed the response as it arrives. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Redacted from "effect/Redacted"
import { describe } from "../../core/Errors.ts"
import { parseJson } from "../../core/data/json.ts"
import type { Deadline, Watch } from "../wire/Deadline.ts"

/** Where requests go. Both parts may hold credentials. */
export type Target = Redacted.Redacted<{ readonly url: string; readonly headers: Readonly<Record<string, string>> }>

/** Takes one response. */
export interface Receiver {
  readonly head: (status: number, headers: Readonly<Record<string, unknown>>) => void
  /** Takes what one network read brought. `false` abandons the response, and its connection. */
  readonly read: (bytes: ReadonlyArray<Uint8Array>) => boolean
}

/**
 * Posts JSON once, or with no body sends a GET, and follows no redirect. It ends with the response or at the
 * deadline, or fails with the network's own words.
 */
export type Transport = (
  body: Uint8Array | undefined,
  receiver: Receiver,
  deadline: Deadline
) => Effect.Effect<void, string>

/** The failure of a request on a kept connection that turns out to be closed. A new connection will likely work. */
export const STALE = "the server closed a connection that was being kept open"

/** Gives the transport to each target on one server. */
export type Network = (target: Target) => Transport

const LARGEST_JSON = 2 ** 24

/** A JSON document, or `undefined` if the server does not give one soon. */
export const getJson = (transport: Transport, watch: Watch): Effect.Effect<unknown> => {
  const pieces: Array<Uint8Array> = []
  let size = 0
  const read: Receiver["read"] = (bytes) =>
    bytes.every((piece) => (pieces.push(piece), (size += piece.length) < LARGEST_JSON))
  const receiver: Receiver = { head: () => {}, read }
  return watch("", (deadline) => transport(undefined, receiver, deadline)).pipe(
    Effect.timeout("2 seconds"),
    Effect.match({ onSuccess: () => parseJson(Buffer.concat(pieces).toString()), onFailure: () => undefined })
  )
}

/** The innermost cause says what happened; the outer ones hold the request, and so its credentials. */
export const rootCause = (error: unknown): string => {
  if (error instanceof AggregateError && error.errors.length > 0) return rootCause(error.errors[0])
  return Predicate.hasProperty(error, "cause") && error.cause instanceof Error
    ? rootCause(error.cause)
    : describe(error)
}
