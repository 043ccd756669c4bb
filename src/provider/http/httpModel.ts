/** Makes a `Model` of a protocol and an endpoint. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import * as Stream from "effect/Stream"
import { ConfigurationError, type ProviderError } from "../../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import { Model } from "../../stage/Model.ts"
import type { ModelOptions, Vendor } from "../Provider.ts"
import { limitsOf } from "../wire/Deadline.ts"
import type { Decoded, Encoder, Protocol } from "../wire/Protocol.ts"
import * as Endpoint from "./Endpoint.ts"
import { exchange, type Route } from "./exchange.ts"
import { failuresOf } from "./failures.ts"
import { overHttpClient } from "./Transport.ts"

/** One of the provider's models. Its encoder is replaced when the server turns out to want another dialect. */
interface Line extends Route {
  encoder: Encoder
}

/** A request that is refused for its dialect is reworded and sent again. Each rewording happens at most once. */
const send = (
  line: Line,
  request: ModelRequest,
  emit: (deltas: ReadonlyArray<DeltaEvent>) => void
): Effect.Effect<Decoded, ProviderError> => {
  const { encoder } = line
  let streamed = false
  const attempt = exchange(line, encoder.body(request), (deltas) => {
    streamed = true
    emit(deltas)
  })
  return Effect.catch(attempt, (error) => {
    const refused = !streamed && (error.reason === "invalid-request" || error.reason === "server")
    const adapted = refused ? encoder.adapt?.(error.message, request) : undefined
    if (adapted === undefined) return Effect.fail(error)
    line.encoder = adapted
    return send(line, request, emit)
  })
}

const make = Effect.fnUntraced(function* (vendor: Vendor, protocol: Protocol, options: ModelOptions) {
  if (options.model.trim() === "") {
    const message = `No model is named for ${vendor.name}. Name one, as in ${vendor.name}:${vendor.defaultModel}.`
    return yield* new ConfigurationError({ message })
  }
  const limits = yield* limitsOf(options)
  const endpoint = yield* Endpoint.resolve(vendor, protocol, options)
  const transport = yield* overHttpClient(endpoint.target)

  const lines = new Map<string, Line>()
  const lineTo = (model: string): Line => {
    const known = lines.get(model)
    if (known !== undefined) return known
    const id = `${vendor.name}:${model}`
    const failures = failuresOf(id, endpoint)
    const line = { id, transport, limits, failures, decoder: protocol.decoder, encoder: protocol.encoder(model, id) }
    lines.set(model, line)
    return line
  }

  const replyOf = (model: string, { content, finish, usage }: Decoded): ModelReply => {
    const concealed = content.map((part) =>
      part.type === "text" ? { ...part, text: endpoint.conceal(part.text) } : part
    )
    return { kind: "reply", message: { role: "assistant", content: concealed, model }, finish, usage }
  }

  return Model.of({
    id: lineTo(options.model).id,
    stream: (request) =>
      Stream.callback<DeltaEvent | ModelReply, ProviderError>((queue) =>
        Effect.suspend(() => {
          const line = lineTo(request.model ?? options.model)
          const sent = send(line, request, (deltas) => Queue.offerAllUnsafe(queue, deltas))
          return Effect.map(sent, (decoded) => Queue.offerUnsafe(queue, replyOf(line.id, decoded)))
        }).pipe(Queue.into(queue))
      )
  })
})

export const layer = (
  vendor: Vendor,
  protocol: Protocol,
  options: ModelOptions
): Layer.Layer<Model, ConfigurationError> => Layer.effect(Model, make(vendor, protocol, options))
