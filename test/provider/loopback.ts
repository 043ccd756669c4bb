/** Servers on loopback, and the few ways in which these tests call a model. */
import { ConfigProvider, Effect, Layer, Stream } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { createServer } from "node:http"
import { Anthropic, ChatCompletions, Responses } from "../../src/provider/index.ts"
import { Model } from "../../src/stage/Model.ts"

/** Starts a server for the scope. `respond(response, request, count)` gets each request with its body parsed. */
export const serve = (respond) =>
  Effect.acquireRelease(
    Effect.callback((resume) => {
      const seen = { requests: [], connections: 0, baseUrl: "", server: undefined }
      seen.server = createServer((incoming, response) => {
        const pieces = []
        incoming.on("data", (piece) => pieces.push(piece))
        incoming.on("end", () => {
          const raw = Buffer.concat(pieces).toString()
          const request = { url: incoming.url, headers: incoming.headers, raw, body: raw && JSON.parse(raw) }
          respond(response, request, seen.requests.push(request))
        })
      })
      seen.server.on("connection", () => seen.connections++)
      seen.server.listen(0, "127.0.0.1", () => {
        seen.baseUrl = `http://127.0.0.1:${seen.server.address().port}/v1`
        resume(Effect.succeed(seen))
      })
    }),
    ({ server }) => Effect.sync(() => server.close().closeAllConnections())
  )

export const sse = (...events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("")

export const streaming = (response) => response.writeHead(200, { "content-type": "text/event-stream" })

/** Answers every request with this body. */
export const always =
  (body, status = 200, headers = {}) =>
  (response) =>
    response
      .writeHead(status, headers)
      .end(typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body)

export const chunk = (delta, finish_reason = null) => ({ choices: [{ index: 0, delta, finish_reason }] })

/** Each protocol's Layer, and the start and end of a reply that says "Hi". */
export const chat = {
  name: "ChatCompletions",
  layer: ChatCompletions.layer,
  start: sse(chunk({ content: "Hi" })),
  end: sse(chunk({}, "stop"), "[DONE]")
}
export const anthropic = {
  name: "Anthropic",
  layer: Anthropic.layer,
  start: sse(
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    { type: "content_block_delta", index: 0, delta: { type: "text_delta", text: "Hi" } }
  ),
  end: sse({ type: "message_delta", delta: { stop_reason: "end_turn" } }, { type: "message_stop" })
}
export const responses = {
  name: "Responses",
  layer: Responses.layer,
  start: sse({ type: "response.output_text.delta", output_index: 0, delta: "Hi" }),
  end: sse({ type: "response.completed", response: {} })
}

export const user = (content) => ({ role: "user", content })
export const assistant = (content, model?) => ({ role: "assistant", content, model })
export const call = (id, more = {}) => ({ type: "tool_call", id, name: "fs.read", arguments: "{}", ...more })
export const result = (callId, content, status = "ok") => ({ role: "tool", callId, name: "fs.read", status, content })

export const request = (more = {}) => ({ purpose: "step", system: "", messages: [user("Hello")], tools: [], ...more })

/** Hides the real environment, so that a developer's own key never reaches a test. */
export const environment = (variables = {}) =>
  Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env: variables }))

export const build = (layer, variables = {}) =>
  Layer.build(layer).pipe(
    Effect.flatMap((context) => Effect.provideContext(Model, context)),
    environment(variables)
  )

/** A server, and a model that talks to it. */
export const connect = Effect.fnUntraced(function* (protocol, respond, options = {}) {
  const server = yield* serve(respond ?? always(protocol.start + protocol.end))
  return { server, model: yield* build(protocol.layer({ model: "m", baseUrl: server.baseUrl, ...options })) }
})

/** One call: its joined deltas, and its reply or error. */
export const ask = Effect.fnUntraced(function* (model, more = {}) {
  const heard = { text: "", reasoning: "", reply: undefined, error: undefined }
  yield* Stream.runForEach(model.stream(request(more)), (event) =>
    Effect.sync(() => {
      if (heard.reply) throw new Error("An event followed the reply")
      if (event.kind === "reply") heard.reply = event
      else heard[event.kind] += event.delta
    })
  ).pipe(Effect.catch((error) => Effect.sync(() => (heard.error = error))))
  return heard
})

/** A client that reaches no network, and answers with exactly the reads that `pieces(request)` gives. */
export const cannedClient = (pieces) =>
  Layer.succeed(
    HttpClient.HttpClient,
    HttpClient.make((request) =>
      Effect.sync(() => HttpClientResponse.fromWeb(request, new Response(ReadableStream.from(pieces(request)))))
    )
  )

/** Cuts bytes into pieces of 1 to `longest`, the same way for the same seed. */
export function* split(bytes, seed, longest) {
  for (let at = 0, state = seed; at < bytes.length;) {
    state = (state * 48271) % 2147483647
    yield bytes.subarray(at, (at += 1 + (state % longest)))
  }
}
