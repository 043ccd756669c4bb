import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer, Queue, Redacted, Stream } from "effect"
import { FetchHttpClient, HttpClient } from "effect/http"
import { TestClock } from "effect/testing"
import { inspect } from "node:util"
import { always, anthropic, ask, build, chat, connect, request, serve, sse, streaming } from "./loopback.ts"

const KEY = "sk-test/0123456789+abcdefghij"
const apiKey = Redacted.make(KEY)

const fetchWith = (change) =>
  Layer.provide(Layer.effect(HttpClient.HttpClient, Effect.map(HttpClient.HttpClient, change)), FetchHttpClient.layer)

const transports = {
  "node:http": Layer.empty,
  "a provided client": FetchHttpClient.layer,
  "a client that follows redirects and fails on a status": fetchWith((client) =>
    HttpClient.filterStatusOk(HttpClient.followRedirects(client))
  )
}

for (const base of [chat, anthropic]) {
  for (const [name, transport] of Object.entries(transports)) {
    const protocol = { ...base, layer: (options) => Layer.provide(base.layer(options), transport) }
    const failure = (respond, options = { apiKey }) =>
      Effect.flatMap(connect(protocol, respond, options), ({ model }) => Effect.map(ask(model), ({ error }) => error))

    describe(`${base.name} over ${name}`, () => {
      it.live("replies, and leaves usage unknown when none is sent", () =>
        Effect.gen(function* () {
          const { model, server } = yield* connect(protocol, undefined, { apiKey })
          const { reply, text } = yield* ask(model)
          expect(text).toBe("Hi")
          expect(reply).toEqual({
            kind: "reply",
            message: { role: "assistant", content: [{ type: "text", text: "Hi" }], model: model.id },
            finish: "stop",
            usage: { inputTokens: null, outputTokens: null }
          })
          const [{ headers, raw, url }] = server.requests
          expect(url).toBe(base === chat ? "/v1/chat/completions" : "/v1/messages")
          expect(headers).toMatchObject(base === chat ? { authorization: `Bearer ${KEY}` } : { "x-api-key": KEY })
          expect(headers).toMatchObject({ "content-type": "application/json", "content-length": `${raw.length}` })
        })
      )

      it.live("says in one line that a key is wrong, without the key that the server echoed", () =>
        Effect.gen(function* () {
          const message = `Bad key ${KEY}\n\u001b[2J(${encodeURIComponent(KEY)})`
          const error = yield* failure(always({ error: { message } }, 401))
          expect(error).toMatchObject({ reason: "authentication", status: 401, isRetryable: false })
          expect(error.message).toMatch(/Bad key <redacted> \[2J\(<redacted>\)\. Check the key in the apiKey option\.$/)
          expect(inspect(error, { depth: 9 })).not.toContain("0123456789")
        })
      )

      it.live("keeps an echoed key out of a stream's error, and out of the reply", () =>
        Effect.gen(function* () {
          const error = yield* failure(always(base.start + sse({ type: "error", error: { message: `Oops ${KEY}` } })))
          expect(error.reason).toBe("server")
          expect(error.message).toContain("Oops <redacted>")
          const { model } = yield* connect(protocol, always(base.start.replace("Hi", KEY) + base.end), { apiKey })
          expect((yield* ask(model)).reply.message.content).toEqual([{ type: "text", text: "<redacted>" }])
        })
      )

      it.live("sends nothing across a redirect", () =>
        Effect.gen(function* () {
          const elsewhere = yield* serve(always(base.start + base.end))
          const error = yield* failure(always("", 307, { location: elsewhere.baseUrl }))
          expect(error.reason).toBe("invalid-request")
          expect(error.message).toContain(`redirects to ${elsewhere.baseUrl}`)
          expect(elsewhere.connections).toBe(0)
        })
      )

      it.live("names a server that cannot be reached, without the secrets in its URL", () =>
        Effect.gen(function* () {
          const { baseUrl } = yield* Effect.scoped(serve(always("")))
          const secret = `${baseUrl.replace("//", "//me:hunter2@")}?key=opensesame`
          const { error } = yield* ask(yield* build(protocol.layer({ model: "m", baseUrl: secret })))
          expect(error).toMatchObject({ reason: "network", isRetryable: true })
          expect(error.message).toMatch(
            /could not reach http:\/\/127.* \(connect ECONNREFUSED .*\)\. Check the base URL/
          )
          expect(inspect(error, { depth: 9 })).not.toMatch(/hunter2|opensesame/)
        })
      )

      it.live("fails, retryably, when a stream ends early or its connection breaks", () =>
        Effect.gen(function* () {
          const broken = (response) => streaming(response).write(base.start, () => response.destroy())
          for (const respond of [always(base.start), always(""), always(`${base.start}data: {"`), broken]) {
            expect(yield* failure(respond)).toMatchObject({ reason: "incomplete", isRetryable: true })
          }
        })
      )

      it.live("closes the connection when its consumer stops", () =>
        Effect.gen(function* () {
          const closed = yield* Deferred.make()
          const { model } = yield* connect(protocol, (response) => {
            response.on("close", () => Deferred.doneUnsafe(closed, Effect.succeed(response.writableEnded)))
            streaming(response).write(base.start)
          })
          yield* Stream.runHead(model.stream(request()))
          expect(yield* Deferred.await(closed)).toBe(false)
        })
      )
    })
  }
}

describe("deadlines", () => {
  /** A call in progress, the response that the test writes to, and the events heard so far. */
  const pending = Effect.fnUntraced(function* (options) {
    const arrived = yield* Deferred.make()
    const events = yield* Queue.unbounded()
    const { model } = yield* connect(
      chat,
      (response) => Deferred.doneUnsafe(arrived, Effect.succeed(response)),
      options
    )
    const fiber = yield* Effect.forkChild(Stream.runForEach(model.stream(request()), (e) => Queue.offer(events, e)))
    return { fiber, events, response: yield* Deferred.await(arrived) }
  })

  it.effect("a server that never answers times out", () =>
    Effect.gen(function* () {
      const { fiber } = yield* pending({ connectTimeout: "3 seconds" })
      yield* TestClock.adjust("3 seconds")
      const error = yield* Effect.flip(Fiber.join(fiber))
      expect(error).toMatchObject({ reason: "timeout", message: "openai:m did not answer within 3s (connectTimeout)." })
    })
  )

  it.effect("each read puts off the idle deadline, until the server goes quiet", () =>
    Effect.gen(function* () {
      const { events, fiber, response } = yield* pending({ connectTimeout: "1 second", idleTimeout: "3 seconds" })
      streaming(response)
      for (let n = 0; n < 3; n++) {
        response.write(chat.start)
        yield* Queue.take(events)
        yield* TestClock.adjust("2 seconds")
        expect(fiber.pollUnsafe()).toBeUndefined()
      }
      yield* TestClock.adjust("1 second")
      expect((yield* Effect.flip(Fiber.join(fiber))).message).toBe("openai:m sent nothing for 3s (idleTimeout).")
    })
  )

  it.effect("bytes that make no event count as activity", () =>
    Effect.gen(function* () {
      const slowly = async function* (run) {
        for (const piece of [": keep-alive\n\n", "da", "ta: ", chat.start.slice(6), chat.end]) {
          yield Buffer.from(piece)
          await new Promise(setImmediate)
          await run(TestClock.adjust("2 seconds"))
        }
      }
      const run = Effect.runPromiseWith(yield* Effect.context())
      const client = Layer.provide(
        FetchHttpClient.layer,
        Layer.succeed(FetchHttpClient.Fetch, async () => new Response(ReadableStream.from(slowly(run))))
      )
      const protocol = { ...chat, layer: (options) => Layer.provide(chat.layer(options), client) }
      const { model } = yield* connect(protocol, always("", 500), { idleTimeout: "3 seconds" })
      expect((yield* ask(model)).reply?.finish).toBe("stop")
    })
  )

  it.effect("a whole reply is not lost to a server that keeps the response open", () =>
    Effect.gen(function* () {
      const { events, response } = yield* pending({})
      streaming(response).write(chat.start + chat.end)
      yield* Queue.take(events)
      yield* TestClock.adjust("1 second")
      expect((yield* Queue.take(events)).kind).toBe("reply")
    })
  )
})

describe("the default transport", () => {
  it.live("uses one connection for successive calls, failed ones included", () =>
    Effect.gen(function* () {
      const { model, server } = yield* connect(chat, (response, _, count) =>
        (count === 2 ? always("busy", 503) : always(chat.start + chat.end))(response)
      )
      for (const text of ["Hi", "", "Hi", "Hi"]) expect((yield* ask(model)).text).toBe(text)
      expect(server.connections).toBe(1)
    })
  )

  it.live("never sends a request twice, even when a kept connection is closed under it", () =>
    Effect.gen(function* () {
      const { model, server } = yield* connect(chat, (response, _, count) =>
        count === 2 ? response.destroy() : response.end(chat.start + chat.end)
      )
      yield* ask(model)
      expect((yield* ask(model)).error).toMatchObject({ reason: "network", retryAfterMs: 0 })
      expect(server.requests).toHaveLength(2)
    })
  )

  it.live("hands on the deltas of one read as one batch", () =>
    Effect.gen(function* () {
      const { model } = yield* connect(chat, (response) => {
        for (let n = 0; n < 20; n++) response.write(chat.start)
        response.end(chat.end)
      })
      const batches = yield* Stream.runCollect(Stream.chunks(model.stream(request())))
      expect(batches[0].filter((event) => event.kind === "text")).toHaveLength(20)
    })
  )
})

describe("a refused request", () => {
  const said = (message, more = {}) => ({ error: { message, ...more } })
  const cases = [
    [404, said("The model `m` does not exist", { code: "model_not_found" }), "invalid-request", /model's name\.$/],
    [404, said("model: m", { type: "not_found_error" }), "invalid-request", /model's name\.$/],
    [400, said("m is not a valid model ID"), "invalid-request", /model's name\.$/],
    [404, "<html><title>Not Found</title></html>", "invalid-request", /titled "Not Found".*version segment/],
    [200, "<html>Welcome</html>", "invalid-request", /did not send a model's reply/],
    [400, [said("API key not valid.", { status: "INVALID_ARGUMENT" })], "authentication", /Set CAPSTAN_API_KEY or/],
    [429, said("You exceeded your quota", { code: "insufficient_quota" }), "quota", /out of credit/],
    [400, said("Your credit balance is too low"), "quota", /out of credit/],
    [429, said("Too many tokens, please wait"), "rate-limit", /HTTP 429/],
    [529, said("Overloaded"), "server", /Overloaded/],
    [502, "", "server", /the server failed \(HTTP 502\)\.$/],
    [200, said("Upstream is rate limited", { code: 429 }), "rate-limit", /Upstream/],
    [422, { detail: [{ msg: "Field required" }] }, "invalid-request", /Field required/],
    ...[
      "The input token count (1200000) exceeds the maximum number of tokens allowed (1048575).",
      "This model's maximum prompt length is 131072 but the request contains 200000 tokens.",
      "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
      "Please reduce the length of the messages or completion.",
      "invalid params, context window exceeds limit",
      "Input is too long for requested model.",
      "input length and `max_tokens` exceed context limit: 199000 + 16384 > 200000"
    ].map((message) => [400, said(message), "context-overflow", /too long for the model/])
  ]
  for (const [status, body, reason, pattern] of cases) {
    it.live(`${status} ${JSON.stringify(body).slice(0, 70)} is ${reason}, after one attempt`, () =>
      Effect.gen(function* () {
        const { model, server } = yield* connect(chat, always(body, status))
        const { error } = yield* ask(model)
        expect(error.reason).toBe(reason)
        expect(error.message).toMatch(pattern)
        expect(error.message).not.toContain("\n")
        expect(server.requests).toHaveLength(1)
      })
    )
  }

  it.effect("carries Retry-After in each of its forms", () =>
    Effect.gen(function* () {
      for (const [headers, millis] of [
        [{ "retry-after": "2" }, 2000],
        [{ "retry-after": "2", "retry-after-ms": "1500" }, 1500],
        [{ "retry-after": "2", "retry-after-ms": "0" }, 2000],
        [{ "retry-after": new Date(7000).toUTCString() }, 7000],
        [{ "retry-after": "-1" }, undefined]
      ]) {
        const { model } = yield* connect(chat, always("", 429, headers))
        expect((yield* ask(model)).error.retryAfterMs).toBe(millis)
      }
    })
  )
})
