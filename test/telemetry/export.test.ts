import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer, Logger, Metric } from "effect"
import * as Telemetry from "effect-capstan/telemetry"
import { world } from "../harness.ts"
import { collector, plain, SECRET } from "./collector.ts"

/** Takes a turn under these variables, and gives what was logged. */
const turn = Effect.fnUntraced(function* (env, work?) {
  const logs = []
  const { layer, run } = world({ script: () => "the answer" })
  yield* (work ?? Effect.withSpan(run("the question"), "caller")).pipe(
    Effect.provide(Layer.provideMerge(layer, Telemetry.layer({ serviceName: "shop" }))),
    Effect.provide(Logger.layer([Logger.map(Logger.formatJson, (line) => void logs.push(line))])),
    Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnvRecord(env)),
    Effect.provideService(Metric.MetricRegistry, new Map())
  )
  expect(logs.join()).not.toContain(SECRET)
  return logs.map((line) => JSON.parse(line).message)
})

it.live("an endpoint is enough: spans and metrics have arrived when the Layer has closed", () =>
  Effect.gen(function* () {
    const { env, metrics, requests, resource, spans } = yield* collector()
    expect(yield* turn(env)).toEqual([])
    const named = (name) => spans().find((span) => span.name === name)
    expect(named("invoke_agent test").parentSpanId).toBe(named("caller").spanId)
    expect(new Set(spans().map(({ traceId }) => traceId)).size).toBe(1)
    expect(named("chat model").kind).toBe(3)
    expect(plain(named("chat model").attributes)["gen_ai.usage.input_tokens"]).toBe(10)
    expect(resource()["service.name"]).toBe("shop")
    expect(metrics().map(({ name }) => name)).toContain("capstan_tokens_total")
    expect(requests.map(({ headers }) => headers["x-key"])).toEqual([SECRET, SECRET])
    expect(JSON.stringify(requests)).not.toMatch(/the (question|answer)/)
  })
)

it.live("follows the other variables, and speaks protobuf unless told otherwise", () =>
  Effect.gen(function* () {
    const { requests, url } = yield* collector()
    yield* turn({
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/own`,
      OTEL_EXPORTER_OTLP_HEADERS: "Authorization=Basic%20dTpwdw==, x-team = a",
      OTEL_RESOURCE_ATTRIBUTES: "service.name=elsewhere",
      OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "True"
    })
    expect(requests).toMatchObject([{ url: "/own", headers: { "content-type": "application/x-protobuf" } }])
    expect(requests[0].headers).toMatchObject({ authorization: "Basic dTpwdw==", "x-team": "a" })
    for (const text of ["elsewhere", "the question", "the answer"]) expect(requests[0].raw).toContain(text)
  })
)

it.live.each([
  [{ OTEL_SDK_DISABLED: "TRUE" }, [], undefined],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "" }, [], undefined],
  [{ OTEL_METRICS_EXPORTER: "none" }, ["/v1/traces"], undefined],
  [{ OTEL_TRACES_SAMPLER: "always_off" }, ["/v1/metrics"], undefined],
  [{ OTEL_TRACES_EXPORTER: "zipkin" }, ["/v1/metrics"], /OTEL_TRACES_EXPORTER must be otlp or none/],
  [{ OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" }, [], /OTEL_EXPORTER_OTLP_PROTOCOL must be http/],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "no address" }, [], /OTEL_EXPORTER_OTLP_ENDPOINT must be an http/],
  [{ OTEL_EXPORTER_OTLP_TIMEOUT: "soon" }, [], /OTEL_EXPORTER_OTLP_TIMEOUT has a value that cannot/],
  [{ OTEL_EXPORTER_OTLP_HEADERS: `x-key=${SECRET}%` }, [], /OTEL_EXPORTER_OTLP_HEADERS has a value that cannot/],
  [{ OTEL_EXPORTER_OTLP_HEADERS: `x-key=${SECRET}%0Amore` }, [], /Check the headers/]
])("with %j, the turn goes on", ([more, paths, warning]) =>
  Effect.gen(function* () {
    const { env, requests } = yield* collector()
    expect(yield* turn({ ...env, ...more })).toEqual(warning ? [expect.stringMatching(warning)] : [])
    expect(requests.map(({ url }) => url)).toEqual(paths)
  })
)

it.live.each([
  ["ECONNRESET|UND_ERR_SOCKET", (response) => response.destroy()],
  ["it answered 503", (response) => response.writeHead(503).end(SECRET)],
  ["it answered 307", (response) => response.writeHead(307, { location: "/moved" }).end()]
])("a collector that fails with %s costs one warning, and is not tried again at exit", ([words, respond]) =>
  Effect.gen(function* () {
    const { env, requests } = yield* collector(respond)
    expect(yield* turn(env)).toEqual([expect.stringMatching(words)])
    expect(requests).toHaveLength(2)
  })
)

it.live("a collector that is gone, or never answers, costs one warning", () =>
  Effect.gen(function* () {
    const { env, url } = yield* collector(() => {})
    const warning = (why) => [`Telemetry could not be sent to ${url}: ${why}.`]
    expect(yield* turn({ ...env, OTEL_EXPORTER_OTLP_TIMEOUT: "100" })).toEqual(warning("it did not answer in time"))
    const gone = yield* collector()
    gone.close()
    expect(yield* turn(gone.env)).toEqual([expect.stringContaining("ECONNREFUSED")])
  })
)

it.live("a process that took no turn sends nothing", () =>
  Effect.gen(function* () {
    const { env, requests } = yield* collector()
    expect([yield* turn(env, Effect.void), requests]).toEqual([[], []])
  })
)
