/** An OTLP endpoint on loopback. */
import { Effect } from "effect"
import { once } from "node:events"
import { createServer } from "node:http"
import { buffer } from "node:stream/consumers"

export const SECRET = "hunter2-0123456789"

export const plain = (attributes) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]))

export const collector = (respond = (response) => response.end()) =>
  Effect.acquireRelease(
    Effect.promise(async () => {
      const requests = []
      const take = async (request, response) => {
        requests.push({ url: request.url, headers: request.headers, raw: String(await buffer(request)) })
        respond(response)
      }
      const server = createServer((request, response) => void take(request, response))
      await once(server.listen(0, "127.0.0.1"), "listening")
      const bodies = (path) => requests.filter(({ url }) => url === path).map(({ raw }) => JSON.parse(raw))
      const url = `http://127.0.0.1:${server.address().port}`
      return {
        url,
        requests,
        env: {
          OTEL_EXPORTER_OTLP_ENDPOINT: url,
          OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
          OTEL_EXPORTER_OTLP_HEADERS: `x-key=${SECRET}`
        },
        close: () => server.close().closeAllConnections(),
        resource: () => plain(bodies("/v1/traces")[0].resourceSpans[0].resource.attributes),
        spans: () => bodies("/v1/traces").flatMap((body) => body.resourceSpans[0].scopeSpans[0].spans),
        metrics: () => bodies("/v1/metrics").at(-1).resourceMetrics[0].scopeMetrics[0].metrics
      }
    }),
    ({ close }) => Effect.sync(close)
  )
