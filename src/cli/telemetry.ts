/** The command's export of telemetry. It is loaded only when an `OTEL_*` variable is set. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Tracer from "effect/Tracer"
import { IsOwn } from "../stage/span.ts"
import { layer } from "../telemetry/layer.ts"

/**
 * Keeps Capstan's spans, and those that start inside them. Those of the servers and the cluster under it would tell of
 * every poll and health check, and hold queries and errors' words.
 */
const onlyOwn = (tracer: Tracer.Tracer) => {
  const kept = new WeakSet<Tracer.AnySpan>()
  return Tracer.make({
    span(options) {
      const parent = Option.filter(options.parent, (span) => kept.has(span))
      if (Option.isNone(parent) && !Context.get(options.annotations, IsOwn)) return Tracer.nativeTracer.span(options)
      const span = tracer.span({ ...options, parent })
      kept.add(span)
      return span
    }
  })
}

const forCommand = (services: Context.Context<never>) => {
  // They have been read, and no child process is to inherit them, whoever starts it.
  for (const name of Object.keys(process.env)) if (/^OTEL_\w*HEADERS$/i.test(name)) delete process.env[name]
  const tracer = Context.get(services, Tracer.Tracer)
  return tracer === Tracer.nativeTracer ? services : Context.add(services, Tracer.Tracer, onlyOwn(tracer))
}

export const telemetry = Layer.effectContext(Effect.map(Layer.build(layer()), forCommand))
