/** The process's metrics, for Prometheus. */
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import type { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Response from "effect/http/HttpServerResponse"
import * as PrometheusMetrics from "effect/observability/PrometheusMetrics"
import { respondTo } from "../../builtin/http/errors.ts"
import { refusal } from "./fence.ts"

const page = Effect.map(PrometheusMetrics.format(), (text) =>
  Response.text(text, {
    contentType: "text/plain; version=0.0.4; charset=utf-8",
    headers: { "cache-control": "no-store" }
  })
)

const unknown = Response.setHeader(
  refusal(401, { kind: "invalid_input", reason: "credentials", message: "The credentials are missing or wrong." }),
  "www-authenticate",
  "Bearer"
)

export const metricsRoute = (
  authenticate: (request: HttpServerRequest) => Effect.Effect<unknown, unknown>,
  refresh: Effect.Effect<unknown> = Effect.void
) =>
  HttpRouter.add("GET", "/metrics", (request) =>
    Effect.flatMap(authenticate(request), (who) =>
      who ? Effect.andThen(refresh, page) : Effect.succeed(unknown)
    ).pipe(Effect.catchCause(respondTo))
  )
