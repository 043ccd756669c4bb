/** Makes a `Model` of a protocol and an endpoint. */
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { ConfigurationError, type ProviderError } from "../../core/Errors.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { Model } from "../../stage/Model.ts"
import type { ProviderOptions, Vendor } from "../Provider.ts"
import { attempt, type Emit } from "../wire/attempt.ts"
import { makeWatch } from "../wire/Deadline.ts"
import type { Decoded, Encoder, Protocol } from "../wire/Protocol.ts"
import * as Endpoint from "./Endpoint.ts"
import { exchange, type Route } from "./exchange.ts"
import { failuresOf } from "./failures.ts"
import { overHttpClient } from "./overHttpClient.ts"
import { overNodeHttp } from "./overNodeHttp.ts"

/** One of the provider's models. Its encoder is replaced when the server turns out to want another dialect. */
interface Line extends Route {
  encoder: Encoder
}

/**
 * A request that is refused for its dialect is reworded and sent again. Each rewording happens at most once, and is
 * kept only if it led to a reply.
 */
const send = (
  line: Line,
  encoder: Encoder,
  request: ModelRequest,
  emit: Emit
): Effect.Effect<Decoded, ProviderError> => {
  let streamed = false
  const sent = exchange(line, encoder.body(request), (deltas) => {
    streamed = true
    emit(deltas)
  })
  return Effect.catch(sent, (error) => {
    const refused = !streamed && (error.reason === "invalid-request" || error.reason === "server")
    const adapted = refused ? encoder.adapt?.(error.message, request) : undefined
    if (adapted === undefined) return Effect.fail(error)
    const before = line.encoder
    return Effect.map(send(line, adapted, request, emit), (reply) => {
      // A further rewording, which builds on this one, may have been kept already.
      if (line.encoder === before) line.encoder = adapted
      return reply
    })
  })
}

const make = Effect.fnUntraced(function* (vendor: Vendor, protocol: Protocol, options: ProviderOptions) {
  if (options.model.trim() === "") {
    const message = `No model is named for ${vendor.name}. Name one, as in ${vendor.name}:${vendor.defaultModel}.`
    return yield* new ConfigurationError({ message })
  }
  const watch = yield* makeWatch(options)
  const endpoint = yield* Endpoint.resolve(vendor, protocol, options)
  const transport = yield* Option.match(yield* Effect.serviceOption(HttpClient.HttpClient), {
    onSome: (client) => overHttpClient(client, endpoint.target),
    onNone: () => overNodeHttp(endpoint.target)
  })

  const lines = new Map<string, Line>()
  const lineTo = (model: string): Line => {
    const known = lines.get(model)
    if (known !== undefined) return known
    const id = `${vendor.name}:${model}`
    const failures = failuresOf(id, endpoint)
    const line = { id, transport, watch, failures, decoder: protocol.decoder, encoder: protocol.encoder(model, id) }
    lines.set(model, line)
    return line
  }

  const concealed = (reply: Decoded): Decoded => ({
    ...reply,
    content: reply.content.map((part) => (part.type === "text" ? { ...part, text: endpoint.conceal(part.text) } : part))
  })

  return Model.of({
    id: lineTo(options.model).id,
    stream: (request) => {
      const line = lineTo(request.model ?? options.model)
      return attempt(line.id, (emit) => Effect.map(send(line, line.encoder, request, emit), concealed))
    }
  })
})

export const layer = (
  vendor: Vendor,
  protocol: Protocol,
  options: ProviderOptions
): Layer.Layer<Model, ConfigurationError> => Layer.effect(Model, make(vendor, protocol, options))
