/** Every failure is JSON with a `kind` and a `message`. */
import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { HttpApiSchemaError } from "effect/http-api/HttpApiError"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as Response from "effect/http/HttpServerResponse"
import { Busy } from "../../channel/index.ts"
import { clip, ErrorJson, errorJson, type ErrorKind } from "../../core/index.ts"

const KINDS = {
  400: "invalid_input",
  401: "invalid_input",
  403: "invalid_input",
  404: "not_found",
  413: "invalid_input",
  415: "invalid_input",
  429: "temporary",
  500: "unknown",
  503: "temporary"
} as const satisfies Record<number, ErrorKind>

export const errorSchemas = Object.keys(KINDS).map((status) => ErrorJson.pipe(HttpApiSchema.status(Number(status))))

/** A request is turned away with this status. */
export class Refused extends Data.TaggedError("Refused")<{
  readonly status: keyof typeof KINDS
  readonly message: string
  readonly reason: string
  readonly retrySeconds?: number
}> {
  get kind() {
    return KINDS[this.status]
  }
}

/** The details of an error that is not understood may hold secrets. */
export const withoutUnknownDetails = (error: ErrorJson): ErrorJson =>
  error.kind === "unknown" ? { kind: "unknown", message: "Something went wrong. The details are in the log." } : error

/** The host's response to each error that it names by tag: a status, or a function. */
export type ErrorResponses = Readonly<Record<string, number | ((error: ErrorJson) => Response.HttpServerResponse)>>

export const isNamedIn = (responses: ErrorResponses, { tag }: ErrorJson) =>
  tag !== undefined && Object.hasOwn(responses, tag)

/** A turn has failed with an error that the host has a response for. */
export class TurnFailed extends Data.TaggedError("TurnFailed")<{ readonly error: ErrorJson }> {
  readonly kind = "unknown"
}

const STATUSES: Partial<Record<ErrorKind, number>> = { invalid_input: 400, not_found: 404, temporary: 503 }

const statusOf = (error: unknown, { kind }: ErrorJson) => {
  if (error instanceof Refused) return error.status
  // A session's own limits are its sender's doing, and the router's are nobody's.
  if (error instanceof Busy && (error.reason === "queue" || error.reason === "forks")) return 429
  return STATUSES[kind] ?? 500
}

const MAX_MESSAGE = 500

const fromSchema = ({ cause, kind }: HttpApiSchemaError) => {
  if (kind === "Body" || kind === "ResponseHeaders") return cause
  const problem = clip(cause.message.replace(/\s+/g, " "), MAX_MESSAGE)
  const part = kind === "Payload" ? "body" : kind.toLowerCase()
  return new Refused({ status: 400, reason: part, message: `The request's ${part} cannot be used: ${problem}` })
}

/** Logs what a client is not told. */
export const errorForClient = (cause: Cause.Cause<unknown>) => {
  const json = errorJson(Cause.squash(cause))
  return Effect.as(
    json.kind === "unknown" ? Effect.logError("A request failed.", cause) : Effect.void,
    withoutUnknownDetails(json)
  )
}

export const respondTo = (cause: Cause.Cause<unknown>, responses: ErrorResponses = {}) => {
  const squashed = Cause.squash(cause)
  const named = squashed instanceof TurnFailed ? squashed.error : errorJson(squashed)
  const own = isNamedIn(responses, named) ? responses[named.tag!] : undefined
  if (own !== undefined)
    return Effect.sync(() => (typeof own === "number" ? Response.jsonUnsafe(named, { status: own }) : own(named)))
  const error = HttpApiSchemaError.is(squashed) ? fromSchema(squashed) : squashed
  return Effect.map(errorForClient(error === squashed ? cause : Cause.fail(error)), ({ tag: _, ...json }) => {
    const status = statusOf(error, json)
    const retrySeconds = (error instanceof Refused && error.retrySeconds) || 1
    const headers = {
      ...(json.kind === "temporary" && { "retry-after": String(retrySeconds) }),
      ...(status === 401 && { "www-authenticate": "Bearer" })
    }
    return Response.jsonUnsafe(json, { status, headers })
  })
}
