import * as Cause from "effect/Cause"
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { HttpClient } from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Metric from "effect/Metric"
import * as OtlpMetrics from "effect/observability/OtlpMetrics"
import * as OtlpSerialization from "effect/observability/OtlpSerialization"
import * as OtlpTracer from "effect/observability/OtlpTracer"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { ConfigurationError, describe } from "../core/Errors.ts"
import { CaptureContent } from "../stage/span.ts"
import { type Courier, makeCourier } from "./courier.ts"

/** The options of the telemetry `layer`. All other settings come from the `OTEL_*` environment variables. */
export interface TelemetryOptions {
  /** The service's name, unless an `OTEL_*` variable gives one. The default is `capstan`. */
  readonly serviceName?: string | undefined
}

type Signal = "TRACES" | "METRICS"

/** How long the last export may take, in milliseconds. */
const LAST_EXPORT = "2000"

const PROTOCOLS = new Map([
  ["http/protobuf", OtlpSerialization.layerProtobuf],
  ["http/json", OtlpSerialization.layerJson]
])

const text = (name: string) => Config.map(Config.withDefault(Config.String(name), ""), (value) => value.trim())
const word = (name: string) => Config.map(text(name), (value) => value.toLowerCase())

/** A signal's own variable, or else the one for all. */
const setting = Effect.fnUntraced(function* (signal: Signal, suffix: string) {
  const own = `OTEL_EXPORTER_OTLP_${signal}_${suffix}`
  const name = (yield* text(own)) === "" ? `OTEL_EXPORTER_OTLP_${suffix}` : own
  return { name, value: yield* text(name) }
})

const isHttp = (address: string) => /^https?:\/\/[^/@]+(\/|$)/i.test(address) && URL.canParse(address)

const wrong = (message: string) => new ConfigurationError({ message })

/** Starts a signal's exporter if its variables ask for one. Effect's lacks the standard's defaults, so they are added. */
const start = Effect.fnUntraced(function* (signal: Signal, courier: Courier, serviceName: string) {
  const exporters = (yield* word(`OTEL_${signal}_EXPORTER`)).split(/\s*,\s*/).filter((name) => name !== "")
  const endpoint = yield* setting(signal, "ENDPOINT")
  if (exporters.includes("none") || (exporters.length === 0 && endpoint.value === "")) return Context.empty()
  if (exporters.length > 0 && !exporters.includes("otlp"))
    return yield* wrong(`OTEL_${signal}_EXPORTER must be otlp or none.`)
  if (endpoint.value !== "" && !isHttp(endpoint.value))
    return yield* wrong(`${endpoint.name} must be an http:// or https:// address, with no user or password.`)
  const protocol = yield* setting(signal, "PROTOCOL")
  const serialization = PROTOCOLS.get(protocol.value.toLowerCase() || "http/protobuf")
  if (serialization === undefined) return yield* wrong(`${protocol.name} must be http/protobuf or http/json.`)

  // Effect's own reading keeps the spaces around a name, which the standard allows.
  const { name, value } = yield* setting(signal, "HEADERS")
  const headers =
    value === "" ? {} : yield* Config.Record(Schema.String, Schema.StringFromUriComponent, name, { trim: true })
  const isNamed = /(^|,)\s*service\.name\s*=/.test(yield* text("OTEL_RESOURCE_ATTRIBUTES"))
  const defaults = ConfigProvider.fromEnvRecord({
    [`OTEL_${signal}_EXPORTER`]: "otlp",
    OTEL_EXPORTER_OTLP_ENDPOINT: "http://localhost:4318",
    OTEL_SERVICE_NAME: isNamed ? undefined : serviceName,
    OTEL_BSP_EXPORT_TIMEOUT: LAST_EXPORT,
    OTEL_METRIC_EXPORT_TIMEOUT: LAST_EXPORT
  })
  const hasNews = signal === "TRACES" ? Effect.succeed(true) : Effect.map(Metric.snapshot, ({ length }) => length > 0)
  const exporter =
    signal === "TRACES" ? OtlpTracer.layerFromConfig({ headers }) : OtlpMetrics.layerFromConfig({ headers })
  return yield* Layer.build(Layer.provide(exporter, serialization)).pipe(
    Effect.provideService(HttpClient, courier.client(hasNews)),
    Effect.updateService(ConfigProvider.ConfigProvider, (given) => ConfigProvider.orElse(given, defaults)),
    // The exporter's own warning holds its request, and so the headers. The courier's takes its place.
    Effect.provideService(Logger.CurrentLoggers, new Set()),
    Effect.map(Context.pick(Tracer.Tracer))
  )
})

/** Any other error may quote a variable's value, so only the variable is named. */
const faultOf = (cause: Cause.Cause<unknown>) => {
  const error = Cause.squash(cause)
  if (error instanceof ConfigurationError) return error.message
  return `${/\["(OTEL_[A-Z_]+)"\]/.exec(describe(error))?.[1] ?? "An OTEL_* variable"} has a value that cannot be used.`
}

const make = Effect.fnUntraced(function* ({ serviceName = "capstan" }: TelemetryOptions) {
  if ((yield* word("OTEL_SDK_DISABLED")) === "true") return Context.empty()
  const courier = yield* makeCourier
  // Both make their last export at once.
  const exporting = yield* Scope.fork(yield* Effect.scope, "parallel")
  yield* Effect.addFinalizer(() => courier.hurry)
  const faults = new Set<string>()
  const services = yield* Effect.forEach(["TRACES", "METRICS"] as const, (signal) =>
    Effect.catchCause(Scope.provide(start(signal, courier, serviceName), exporting), (cause) =>
      Effect.sync(() => (faults.add(faultOf(cause)), Context.empty()))
    )
  )
  for (const fault of faults) yield* Effect.logWarning(`Telemetry is not sent: ${fault}`)
  const capture = yield* word("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
  const isAsked = ["true", "span_only", "span_and_event"].includes(capture)
  return Context.mergeAll(isAsked ? Context.make(CaptureContent, true) : Context.empty(), ...services)
}, Effect.orDie)

/**
 * Exports spans and metrics over OTLP, as the standard `OTEL_*` variables say, and flushes them when it closes. With
 * none set it does nothing. A wrong value or an absent collector gives a warning, and never a failure.
 */
export const layer = (options: TelemetryOptions = {}): Layer.Layer<never> => Layer.effectContext(make(options))
