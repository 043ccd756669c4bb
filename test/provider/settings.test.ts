/** What an adapter is told, and what it knows: efforts, keys, presets and the facts of a model. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Redacted } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { Azure, Ollama, Providers } from "effect-capstan/provider"
import { all } from "../../src/provider/named.ts"
import { always, anthropic, ask, build, chat, chunk, connect, responses, serve, sse, user } from "./loopback.ts"
import { strictVendor } from "./vendor.ts"

const KEY = "sk-test-0123456789abcdefghij"

/** The first request of a model at its vendor's own address, through a client that reaches no network. */
const firstRequestOf = Effect.fnUntraced(function* (spec, options = {}, variables = {}) {
  let seen
  const client = HttpClient.make((request) =>
    Effect.sync(() => ((seen ??= request), HttpClientResponse.fromWeb(request, new Response("", { status: 401 }))))
  )
  const layer = Layer.provide(Providers.layer(spec, options), Layer.succeed(HttpClient.HttpClient, client))
  const model = yield* build(layer, { CAPSTAN_API_KEY: KEY, ...variables })
  yield* ask(model)
  return { model, url: seen.url, headers: seen.headers, body: JSON.parse(Buffer.from(seen.body.body)) }
})

it.live.each([
  [
    "openai:gpt-6-luna",
    "https://api.openai.com/v1/responses",
    { reasoning: { effort: "low" }, max_output_tokens: 5000 }
  ],
  ["responses:m", "https://api.openai.com/v1/responses", { store: false, reasoning: { effort: "low" } }],
  ["xai:grok-4.7", "https://api.x.ai/v1/responses", { reasoning: { effort: "low" } }],
  ["azure:mine", "https://acme.openai.azure.com/openai/v1/responses", { model: "mine" }],
  ["groq:m", "https://api.groq.com/openai/v1/chat/completions", { reasoning_effort: "low" }],
  ["openrouter:a/b", "https://openrouter.ai/api/v1/chat/completions", { reasoning: { effort: "low" } }],
  ["deepseek:m", /deepseek/, { thinking: { type: "enabled" }, reasoning_effort: "low", max_tokens: 5000 }],
  ["anthropic:claude-sonnet-5-5", /messages$/, { thinking: { type: "adaptive" }, output_config: { effort: "low" } }],
  ["anthropic:claude-haiku-4-5", /messages$/, { thinking: { budget_tokens: 2048 }, max_tokens: 5000 }]
])("the same settings reach %j in its own terms", ([spec, url, body]) =>
  Effect.gen(function* () {
    const options = { effort: "low", maxTokens: 5000, headers: { "X-Team": "a" }, body: { top_p: 0.5 } }
    const sent = yield* firstRequestOf(spec, options, { AZURE_OPENAI_ENDPOINT: "https://acme.openai.azure.com/" })
    expect(sent.url).toMatch(url)
    expect(sent).toMatchObject({ headers: { "x-team": "a" }, body: { ...body, top_p: 0.5 } })
  })
)

it.live("Azure takes a key or a token, and says when it has no address", () =>
  Effect.gen(function* () {
    const baseUrl = "https://acme.openai.azure.com"
    expect((yield* firstRequestOf("azure:m", { baseUrl })).headers["api-key"]).toBe(KEY)
    const { headers } = yield* firstRequestOf("azure:m", { baseUrl, apiKey: Effect.succeed(Redacted.make("a.b.c")) })
    expect([headers.authorization, headers["api-key"]]).toEqual(["Bearer a.b.c", undefined])
    expect((yield* Effect.flip(build(Azure.layer({ model: "m" })))).message).toContain("AZURE_OPENAI_ENDPOINT")
  })
)

it.live("an effort that a model lacks becomes the nearest that it has", () =>
  Effect.gen(function* () {
    const message = "Unsupported value: 'reasoning.effort' does not support 'max'. Supported values are: 'low', 'high'."
    const vendor = yield* strictVendor((_, { body }) =>
      body.reasoning.effort === "max" ? { status: 400, message } : {}
    )
    const model = yield* build(responses.layer({ model: "m", baseUrl: vendor.baseUrl, effort: "max" }))
    yield* Effect.provide(Effect.all([ask(model), ask(model)]), Logger.layer([]))
    expect(vendor.requests.map(({ body }) => body.reasoning.effort)).toEqual(["max", "high", "high"])
  })
)

it.live("a key that is an Effect is read for each attempt, and its failure is the call's", () =>
  Effect.gen(function* () {
    const keys = ["first", "second"]
    const apiKey = Effect.suspend(() =>
      keys.length ? Effect.succeed(Redacted.make(keys.shift())) : Effect.fail("expired")
    )
    const { model, server } = yield* connect(responses, undefined, { apiKey })
    const [, , { error }] = yield* Effect.all([ask(model), ask(model), ask(model)])
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer first", "Bearer second"])
    expect(error).toMatchObject({ reason: "authentication", message: expect.stringContaining("expired") })
  })
)

it.live.each([1, 2, 5, 100])("a key that is echoed in deltas of %j characters reaches no listener", (size) =>
  Effect.gen(function* () {
    const deltas = `Use ${KEY}, not sk-te`.match(new RegExp(`.{1,${size}}`, "g")).map((content) => chunk({ content }))
    const { model } = yield* connect(chat, always(sse(...deltas) + chat.end), { apiKey: Redacted.make(KEY) })
    const { reply, text } = yield* ask(model)
    expect(text).toMatch(/^Use \S{3,12}, not sk-te$/)
    expect(reply.message.content).toEqual([{ type: "text", text }])
  })
)

it.live("every vendor's default model is listed, and an unknown model has no window and no price", () =>
  Effect.gen(function* () {
    const factsOf = (spec) =>
      Effect.flatMap(
        firstRequestOf(spec, {}, { AZURE_OPENAI_ENDPOINT: "https://a.openai.azure.com" }),
        ({ model }) => model.facts
      )
    for (const { name, defaultModel } of all.filter(({ keyVariables }) => keyVariables.length > 0)) {
      expect([name, (yield* factsOf(`${name}:${defaultModel}`)).hasPrice]).toEqual([name, true])
    }
    const { contextTokens, hasPrice } = yield* factsOf("anthropic:no-such-model")
    expect([contextTokens, hasPrice]).toEqual([undefined, undefined])
    expect((yield* ask((yield* connect(anthropic)).model)).reply.cost).toBeUndefined()
  })
)

it.live("Ollama warns, once, when its real context is smaller than the request", () =>
  Effect.gen(function* () {
    const loaded = { models: [{ name: "qwen3:latest", context_length: 4096 }] }
    const { baseUrl } = yield* serve((response, { url }) =>
      always(url === "/api/ps" ? loaded : chat.start + chat.end)(response)
    )
    const model = yield* build(Ollama.layer({ model: "qwen3", baseUrl }))
    const logs = []
    const logged = Effect.provide(Logger.layer([Logger.make(({ message }) => void logs.push(...message))]))
    const asking = (words) => logged(ask(model, { messages: [user("word".repeat(words))] }))
    yield* asking(3000)
    expect(logs).toEqual([])
    yield* Effect.all([asking(6000), asking(7000)])
    expect(logs).toEqual([expect.stringMatching(/context of 4096 tokens.*OLLAMA_CONTEXT_LENGTH/)])
  })
)

it.live("thinking that is counted only in the total is output, and Gemini's malformed call may be retried", () =>
  Effect.gen(function* () {
    const usage = { prompt_tokens: 10, completion_tokens: 2, total_tokens: 112 }
    const counted = yield* connect(chat, always(chat.start + sse({ choices: [], usage }) + chat.end))
    expect((yield* ask(counted.model)).reply.usage.outputTokens).toBe(102)
    const malformed = sse(chunk({}, "function_call_filter: MALFORMED_FUNCTION_CALL"), "[DONE]")
    const { error } = yield* ask((yield* connect(chat, always(malformed))).model)
    expect([error.isRetryable, error.message]).toEqual([true, expect.stringContaining("MALFORMED_FUNCTION_CALL")])
  })
)
