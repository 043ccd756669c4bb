/** The HTTP channel: a server of its own, behind one bearer token. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import { isHttpServerError } from "effect/http/HttpServerError"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import type { HttpServerResponse } from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import { hash, timingSafeEqual } from "node:crypto"
import { createServer } from "node:http"
import { defaultLimits } from "../../builtin/http/authentication.ts"
import { limitingFailures } from "../../builtin/http/failures.ts"
import * as Http from "../../builtin/http/index.ts"
import { Router } from "../../channel/Router.ts"
import { ConfigurationError, describe, hasCode } from "../../core/Errors.ts"
import { fence, refusal } from "./fence.ts"
import { metricsRoute } from "./metrics.ts"
import type { Options } from "./options.ts"

const bearer = (token: string, namespace: string) => {
  // Hashes have one length, so comparing them says nothing of the token's.
  const wanted = hash("sha256", token, "buffer")
  return ({ headers: { authorization = "" } }: HttpServerRequest) => {
    const [, given = ""] = /^bearer +(.*)$/i.exec(authorization) ?? []
    return Effect.succeed(timingSafeEqual(hash("sha256", given, "buffer"), wanted) ? { namespace } : undefined)
  }
}

const noRoute = refusal(404, { kind: "not_found", message: "There is no such route. /openapi.json lists them." })

const orNoRoute = <E, R>(handle: Effect.Effect<HttpServerResponse, E, R>) =>
  Effect.catchIf(
    handle,
    (error) => isHttpServerError(error) && error.reason._tag === "RouteNotFound",
    () => Effect.succeed(noRoute)
  )

/** Longer than a proxy keeps an idle connection, so that it never sends on one that is being closed. */
const KEEP_ALIVE = 75_000

/** Room for every client of a busy gateway to connect again at once, after a restart. */
const BACKLOG = 4_096

/** Listens until the scope closes, and gives the address. */
export const serve = Effect.fnUntraced(function* (options: Options, namespace: string, readOnly?: string) {
  const { host, httpLimits: limits, port, token } = options
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE })
  const fenced = fence(options)
  const routes = Layer.mergeAll(
    metricsRoute(
      limitingFailures(bearer(token, namespace), limits.authFailures ?? defaultLimits.authFailures),
      (yield* Router).health
    ),
    Http.layer({ authenticate: bearer(token, namespace), limits, inspector: true, readOnly }),
    HttpRouter.middleware((handle) => fenced(orNoRoute(handle)), { global: true })
  )
  const listening = NodeHttpServer.layer(() => server, {
    host,
    port,
    backlog: BACKLOG,
    gracefulShutdownTimeout: "1 second"
  })
  const services = yield* HttpRouter.serve(routes, {
    disableLogger: true,
    disableListenLog: true
  }).pipe(
    Layer.provideMerge(listening),
    Layer.build,
    Effect.catchTag("ServeError", ({ cause }) => {
      const why = hasCode(cause, "EADDRINUSE") ? "it is in use. Name another with --port." : describe(cause)
      return new ConfigurationError({ message: `it cannot listen on port ${port} of ${host}: ${why}` })
    })
  )
  return HttpServer.formatAddress(Context.get(services, HttpServer.HttpServer).address)
})
