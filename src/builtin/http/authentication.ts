/** What every request but health passes: who it is from, how often they ask, and how much they send. */
import * as ByteSize from "effect/ByteSize"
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
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { errorSchemas, Refused, respondTo } from "./errors.ts"
import { limitingFailures } from "./failures.ts"

/** Who a request is from, as the host's authentication finds it. */
export interface Principal {
  /** Whose sessions the request can reach. */
  readonly namespace: string
  /** It is recorded with each message and answer, and `restore` makes a turn's services from it. */
  readonly caller?: Schema.Json | undefined
  /** The agent that takes its messages. The default is the first. */
  readonly agent?: string | undefined
}

/** Beyond these a request is refused. */
export interface HttpLimits {
  /** Bytes in a body. */
  readonly body: number
  /** Requests a minute, from one caller. */
  readonly rate: number
  /** Streams and waiting requests at once, in one namespace. */
  readonly streams: number
  /** Failed authentications a minute, from one address. The default is 60. */
  readonly failures?: number
}

export const defaultLimits: Required<HttpLimits> = { body: 8 * 2 ** 20, rate: 6_000, streams: 4_096, failures: 60 }

/** The request's sender. `staying` counts it among the streams, until its scope closes. */
export class Visitor extends Context.Service<
  Visitor,
  Principal & { readonly staying: Effect.Effect<void, Refused, Scope.Scope> }
>()("effect-capstan/http/Visitor") {}

export class Authentication extends HttpApiMiddleware.Service<Authentication, { provides: Visitor }>()(
  "effect-capstan/http/Authentication",
  {
    error: errorSchemas
  }
) {}

export type Authenticate<E = unknown, R = never> = (
  request: HttpServerRequest
) => Effect.Effect<Principal | undefined, E, R>

/** The host's authentication has failed with an error that knows its own response, such as a 403. */
class TurnedAway extends Data.TaggedError("TurnedAway")<{ readonly error: Respondable.Respondable }> {}

const makeStaying = (limit: number) => {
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
  given: Authenticate,
  limits: Required<HttpLimits>,
  readOnly?: string
) {
  const limiter = yield* Effect.provide(RateLimiter.make, yield* Layer.build(Layer.fresh(RateLimiter.layerStoreMemory)))
  const authenticate = limitingFailures(given, limits.failures)
  const staying = makeStaying(limits.streams)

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
    const principal = yield* Effect.mapError(authenticate(request), (error) =>
      Respondable.isRespondable(error) ? new TurnedAway({ error }) : error
    )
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
    return Visitor.of({ ...principal, staying: staying(principal.namespace) })
  })

  return Authentication.of((handle) =>
    Effect.provideServiceEffect(handle, Visitor, enter).pipe(
      Effect.catchIf(
        (error) => error instanceof TurnedAway,
        ({ error }) => Respondable.toResponse(error)
      ),
      Effect.catchCause(respondTo),
      Effect.map(Response.setHeaders({ "cache-control": "no-store", "x-content-type-options": "nosniff" }))
    )
  )
})
