/** What every request but health passes: who it is from, how often they ask, and how much they send. */
import * as ByteSize from "effect/ByteSize"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as HttpApiMiddleware from "effect/http-api/HttpApiMiddleware"
import { MaxBodySize } from "effect/http/HttpIncomingMessage"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Respondable from "effect/http/HttpServerRespondable"
import * as Response from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as RateLimiter from "effect/persistence/RateLimiter"
import type * as Scope from "effect/Scope"
import { type ErrorJson, errorJson } from "../../core/index.ts"
import { type Access, type Action, makeAccess, type Principal } from "./authorization.ts"
import { withoutUnknownDetails, type ErrorResponses, errorSchemas, isNamedIn, Refused, respondTo } from "./errors.ts"
import { limitingFailures } from "./failures.ts"

/** Limits on HTTP requests. A request that exceeds one is refused. */
export interface HttpLimits {
  /** The most bytes in a request's body. The default is 8 MiB. */
  readonly body: number
  /** The most requests a minute from one caller. The default is 6,000. */
  readonly rate: number
  /** The most streams and waiting requests at once in one namespace. The default is 4,096. */
  readonly streams: number
  /** Failed authentications a minute, from one address. The default is 60. */
  readonly authFailures?: number
}

export const defaultLimits: Required<HttpLimits> = { body: 8 * 2 ** 20, rate: 6_000, streams: 4_096, authFailures: 60 }

/** The request's sender. It has no `namespace`: a route gets that by saying what it will do, through `Access`. */
export class Visitor extends Context.Service<
  Visitor,
  Omit<Principal, "namespace"> &
    Access & {
      /** Counts the request among the streams, until its scope closes. */
      readonly staying: Effect.Effect<void, Refused, Scope.Scope>
      /** Whether the host has a response for this error. */
      readonly isNamed: (error: ErrorJson) => boolean
      /** An error as this sender may see it. */
      readonly shown: (error: ErrorJson) => ErrorJson
    }
>()("effect-capstan/http/Visitor") {}

export class Authentication extends HttpApiMiddleware.Service<Authentication, { provides: Visitor }>()(
  "effect-capstan/http/Authentication",
  {
    error: errorSchemas
  }
) {}

export type Authenticate<E = unknown, R = never, P = Principal> = (
  request: HttpServerRequest
) => Effect.Effect<P | undefined, E, R>

export type Authorize<R = never, P = Principal> = (
  principal: P,
  action: Action
) => boolean | Effect.Effect<boolean, unknown, R>

interface Policy {
  readonly authenticate: Authenticate
  readonly authorize?: Authorize | undefined
  readonly errors?: ErrorResponses | undefined
  readonly readOnly?: string | undefined
}

/** The host's `authenticate` or `authorize` has failed with an error that knows its own response, such as a 403. */
class TurnedAway extends Data.TaggedError("TurnedAway")<{ readonly error: Respondable.Respondable }> {}

const makeStreamLimit = (limit: number) => {
  const open = new Map<string, number>()
  const message = `${limit} streams and waiting requests are open, which is the limit. Close one first.`
  const add = (namespace: string, change: number) =>
    Effect.suspend(() => {
      const count = (open.get(namespace) ?? 0) + change
      if (count > limit) return new Refused({ status: 429, reason: "streams", message })
      if (count === 0) open.delete(namespace)
      else open.set(namespace, count)
      return Effect.void
    })
  return (namespace: string) => Effect.acquireRelease(add(namespace, 1), () => Effect.ignore(add(namespace, -1)))
}

/** Any page can have a browser post another type, with its cookies. The text is kept for the handler. */
const readBody = (request: HttpServerRequest, limit: number) => {
  if (!/^application\/json\s*(;|$)/i.test(request.headers["content-type"] ?? ""))
    return new Refused({ status: 415, reason: "type", message: "Send JSON, with Content-Type: application/json." })
  const tooLarge = () =>
    new Refused({ status: 413, reason: "size", message: `The body is over the limit of ${limit} bytes.` })
  if (Number(request.headers["content-length"]) > limit) return tooLarge()
  return request.text.pipe(
    Effect.provideService(MaxBodySize, ByteSize.bytes(limit)),
    Effect.mapError(({ reason }) =>
      reason._tag === "RequestParseError" && reason.reason === "BodyTooLarge"
        ? tooLarge()
        : new Refused({ status: 400, reason: "body", message: "The request's body did not arrive whole." })
    )
  )
}

export const makeAuthentication = Effect.fnUntraced(function* (
  { authenticate: given, authorize, errors = {}, readOnly }: Policy,
  limits: Required<HttpLimits>
) {
  const limiter = yield* Effect.provide(RateLimiter.make, yield* Layer.build(Layer.fresh(RateLimiter.layerStoreMemory)))
  const isNamed = (error: ErrorJson) => isNamedIn(errors, error)
  const shown = (error: ErrorJson) => (isNamed(error) ? error : withoutUnknownDetails(error))
  const isRefusal = (error: unknown) => Respondable.isRespondable(error) || isNamed(errorJson(error))
  const turnAway = (error: unknown) =>
    Respondable.isRespondable(error) && !isNamed(errorJson(error)) ? new TurnedAway({ error }) : error
  const authenticate = limitingFailures(given, limits.authFailures, isRefusal)
  const staying = makeStreamLimit(limits.streams)

  const pace = ({ caller, namespace }: Principal) =>
    limiter.consume({ key: JSON.stringify([namespace, caller]), window: "1 minute", limit: limits.rate }).pipe(
      Effect.catchReason("RateLimiterError", "RateLimitExceeded", ({ retryAfter }) => {
        const retrySeconds = Math.ceil(Duration.toSeconds(retryAfter))
        const message = `The limit is ${limits.rate} requests a minute. Try again in ${retrySeconds} s.`
        return new Refused({ status: 429, reason: "rate", message, retrySeconds })
      })
    )

  const enter = Effect.gen(function* () {
    const request = yield* HttpServerRequest
    const principal = yield* Effect.mapError(authenticate(request), turnAway)
    if (!principal)
      return yield* new Refused({
        status: 401,
        reason: "credentials",
        message: "The credentials are missing or wrong."
      })
    // With none, the router would use its own, which may be another tenant's.
    if (!principal.namespace) return yield* Effect.die("authenticate gave no namespace.")
    yield* pace(principal)
    if (request.method === "POST" && readOnly !== undefined)
      return yield* new Refused({ status: 403, reason: "read-only", message: readOnly })
    if (request.method === "POST") yield* readBody(request, limits.body)
    const { agent, caller, namespace } = principal
    // A stream asks again later, outside this context.
    const context = yield* Effect.context<never>()
    const allows = Effect.fnUntraced(
      function* (action: Action) {
        const verdict = authorize!(principal, action)
        return (Effect.isEffect(verdict) ? yield* verdict : verdict) === true
      },
      // As a defect, the failure passes every route's own handling of errors, and ends the request.
      Effect.catch((error) => Effect.die(turnAway(error))),
      Effect.provideContext(context)
    )
    const access = makeAccess(namespace, authorize && allows)
    return Visitor.of({ ...access, agent, caller, staying: staying(namespace), isNamed, shown })
  })

  return Authentication.of((handle) =>
    Effect.provideServiceEffect(handle, Visitor, enter).pipe(
      Effect.catchCause((cause) => {
        const failure = Cause.squash(cause)
        return failure instanceof TurnedAway ? Respondable.toResponse(failure.error) : respondTo(cause, errors)
      }),
      // The host's own response may throw.
      Effect.catchCause((cause) => respondTo(cause)),
      Effect.map(Response.setHeaders({ "cache-control": "no-store", "x-content-type-options": "nosniff" }))
    )
  )
})
