/** A worker has no token, so its metrics are for its own machine only. */
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import * as HttpServer from "effect/http/HttpServer"
import * as Layer from "effect/Layer"
import { createServer } from "node:http"
import { ConfigurationError, describe } from "../../core/Errors.ts"
import { fence } from "../gateway/fence.ts"
import { metricsRoute } from "../gateway/metrics.ts"

const host = "127.0.0.1"

/** Listens until the scope closes, and gives the page's address. */
export const serveMetrics = (port: number) => {
  const routes = Layer.merge(
    metricsRoute(() => Effect.succeed(true)),
    HttpRouter.middleware(fence({ host, hosts: [], origins: [] }), { global: true })
  )
  return HttpRouter.serve(routes, { disableLogger: true, disableListenLog: true }).pipe(
    Layer.provideMerge(NodeHttpServer.layer(createServer, { host, port, gracefulShutdownTimeout: "1 second" })),
    // The cluster's own routes are on another router.
    Layer.fresh,
    Layer.build,
    Effect.mapBoth({
      onSuccess: (services) =>
        `${HttpServer.formatAddress(Context.get(services, HttpServer.HttpServer).address)}/metrics`,
      onFailure: ({ cause }) =>
        new ConfigurationError({ message: `--metrics-port ${port} cannot be used: ${describe(cause)}` })
    })
  )
}
