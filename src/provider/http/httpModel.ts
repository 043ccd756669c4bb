/** Makes a `Model` of a protocol and an endpoint. */
import * as Effect from "effect/Effect"
import * as HttpClient from "effect/http/HttpClient"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { ConfigurationError } from "../../core/Errors.ts"
import { EFFORTS, type ModelReply, type ModelRequest } from "../../core/ModelRequest.ts"
import { Model } from "../../stage/Model.ts"
import { lookUp } from "../catalog.ts"
import type { ApiKey, ProviderOptions, Vendor } from "../Provider.ts"
import { attempt, type Emit, replyFrom } from "../wire/attempt.ts"
import { makeWatch } from "../wire/Deadline.ts"
import { count, fields, items, string } from "../wire/json.ts"
import { negotiator } from "../wire/negotiate.ts"
import type { Addressee, Decoded, Protocol } from "../wire/Protocol.ts"
import { type Authorize, type Endpoint, resolve } from "./Endpoint.ts"
import { exchange, type Route } from "./exchange.ts"
import { failuresOf } from "./failures.ts"
import { overHttpClient } from "./overHttpClient.ts"
import { overNodeHttp } from "./overNodeHttp.ts"
import { getJson } from "./Transport.ts"

/** How a vendor's server is spoken to. */
export interface Server {
  readonly authorize: Authorize
  readonly protocol: (addressee: Addressee) => Protocol
  /** Makes a check that follows each of a model's replies. `get` reads JSON at a path below the base URL. */
  readonly afterReply?: (
    addressee: Addressee
  ) => (request: ModelRequest, reply: ModelReply, get: (path: string) => Effect.Effect<unknown>) => Effect.Effect<void>
}

const problemWith = (vendor: Vendor, { model, effort, maxTokens = 1 }: ProviderOptions<ApiKey>) => {
  const example = `${vendor.name}:${vendor.defaultModel}`
  if (model.trim() === "") return `No model is named for ${vendor.name}. Name one, as in ${example}.`
  if (effort !== undefined && !EFFORTS.includes(effort)) return `effort must be one of: ${EFFORTS.join(", ")}.`
  return Number.isInteger(maxTokens) && maxTokens > 0 ? undefined : "maxTokens must be a whole number, 1 or more."
}

const cutOffAt =
  (limit: number | undefined) =>
  (reply: Decoded): Decoded =>
    reply.finish === "stop" && reply.usage.outputTokens === limit ? { ...reply, finish: "length" } : reply

/** Some servers give a bare array, and Gemini puts `models/` before each id. */
const idsIn = (list: unknown) =>
  items(fields(list).data ?? list).flatMap((each) => string(fields(each).id).replace(/^models\/(?=gem)/, "") || [])

const make = Effect.fnUntraced(function* (vendor: Vendor, server: Server, options: ProviderOptions<ApiKey>) {
  const message = problemWith(vendor, options)
  if (message !== undefined) return yield* new ConfigurationError({ message })
  const watch = yield* makeWatch(options)
  const { url, current } = yield* resolve(vendor, server.authorize, options)
  const network = yield* Option.match(yield* Effect.serviceOption(HttpClient.HttpClient), {
    onSome: overHttpClient,
    onNone: () => overNodeHttp(url, options.baseUrl === undefined)
  })
  const { body = {} } = options
  const limitInBody = count(body.max_tokens ?? body.max_completion_tokens ?? body.max_output_tokens)

  const open = (model: string) => {
    const id = `${vendor.name}:${model}`
    const negotiate = negotiator(id, server.protocol({ model, id, body }))
    const afterReply = server.afterReply?.({ model, id, body })
    const listing = lookUp(vendor.name, model, url.href)
    const routes = byIdentity((endpoint: Endpoint) =>
      byIdentity(({ path, decoder }: Protocol): Route => {
        const { address, target } = endpoint.at(path)
        return { id, decoder, watch, transport: network(target), failures: failuresOf(id, address, endpoint) }
      })
    )

    const call = Effect.fnUntraced(function* (given: ModelRequest, emit: Emit) {
      // The output limit is for answers. A summary that it cut off would lose the history.
      const { maxTokens = given.purpose === "summary" ? undefined : options.maxTokens, effort = options.effort } = given
      const request = { ...given, maxTokens, effort }
      const endpoint = yield* current
      const scrub = endpoint.scrub(emit)
      const limit = maxTokens ?? limitInBody
      const decoded = yield* negotiate(request, scrub.emit, (protocol, sent, emit) => {
        const exchanged = exchange(routes(endpoint)(protocol), protocol.encode(sent), emit)
        return protocol.hidesCutOff ? Effect.map(exchanged, cutOffAt(limit)) : exchanged
      })
      const cut = decoded.finish === "length" && { maxTokens: limit }
      const reply = yield* replyFrom(id, { ...decoded, ...cut, content: yield* scrub.finish(decoded.content) }, listing)
      if (afterReply) yield* afterReply(request, reply, (path) => getJson(network(endpoint.at(path).target), watch))
      return reply
    })
    return { id, listing, call }
  }

  const models = new Map<string, ReturnType<typeof open>>()
  const named = (model = options.model) => models.get(model) ?? models.set(model, open(model)).get(model)!
  // Anthropic gives 20 unless it is asked for more.
  const listPath = vendor.name === "anthropic" && url.search === "" ? "/models?limit=1000" : "/models"
  const offered = current.pipe(
    Effect.flatMap((endpoint) => getJson(network(endpoint.at(listPath).target), watch)),
    Effect.match({ onSuccess: idsIn, onFailure: () => [] })
  )
  return Model.of({
    offered,
    settings: [url.origin + url.pathname, options.effort, options.maxTokens, body],
    id: named().id,
    facts: named().listing,
    stream: (request) => attempt((emit) => named(request.model).call(request, emit))
  })
})

export const layer = (
  vendor: Vendor,
  server: Server,
  options: ProviderOptions<ApiKey>
): Layer.Layer<Model, ConfigurationError> => Layer.effect(Model, make(vendor, server, options))
