import { expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Layer, Redacted, Stream } from "effect"
import { AiError, LanguageModel, Model, Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Bridge } from "../../src/provider/index.ts"
import { image } from "./histories.ts"
import { ask, assistant, build, call, result, user } from "./loopback.ts"

const finish = (reason, usage = { inputTokens: {}, outputTokens: {} }) => ({ type: "finish", reason, usage })
const hi = { type: "text-delta", id: "t", delta: "Hi" }
const tools = [{ name: "fs.read", description: "Reads", parameters: { type: "object", properties: { path: {} } } }]

/** A bridged model that answers with `parts`, and the requests that reach it. */
const bridged = Effect.fnUntraced(function* (parts, options = {}) {
  const requests = []
  const streamText = (request) => (requests.push(request), Array.isArray(parts) ? Stream.fromArray(parts) : parts)
  const layer = Layer.effect(LanguageModel.LanguageModel, LanguageModel.make({ generateText: Effect.die, streamText }))
  return { requests, model: yield* build(Bridge.layer(Model.make("acme", "one", layer), options)) }
})

it.effect("streams a reply, and returns even bad and unknown calls unresolved", () =>
  Effect.gen(function* () {
    const { model, requests } = yield* bridged([
      hi,
      { type: "tool-call", id: "1", name: "fs_read", params: { path: 7 } },
      { type: "tool-call", id: "2", name: "nope", params: '{"a' },
      finish("tool-calls", { inputTokens: { total: 9, cacheRead: 4 }, outputTokens: {} })
    ])
    const { reply, text } = yield* ask(model, { tools, toolChoice: "required" })
    expect(text).toBe("Hi")
    expect(reply).toEqual({
      kind: "reply",
      finish: "tool_calls",
      usage: { inputTokens: 9, outputTokens: null, cacheReadTokens: 4 },
      message: {
        role: "assistant",
        model: "acme:one",
        content: [
          { type: "text", text: "Hi" },
          { type: "tool_call", id: "1", name: "fs_read", arguments: '{"path":7}' },
          { type: "tool_call", id: "2", name: "nope", arguments: '{"a' }
        ]
      }
    })
    expect(requests[0]).toMatchObject({ toolChoice: "required", tools: [{ name: "fs_read", description: "Reads" }] })
    expect(Tool.getJsonSchema(requests[0].tools[0])).toEqual(tools[0].parameters)
  })
)

it.effect("writes the history as a prompt", () =>
  Effect.gen(function* () {
    const { model, requests } = yield* bridged([hi, finish("stop")])
    const messages = [user([image]), assistant([call("a", { arguments: "{" })]), result("a", "No", "denied")]
    yield* ask(model, { system: "Be brief.", messages })
    expect(requests[0].prompt.content).toMatchObject([
      { role: "system", content: "Be brief." },
      { role: "user", content: [{ type: "file", mediaType: "image/png", data: Buffer.from("hi") }] },
      { role: "assistant", content: [{ type: "tool-call", id: "a", name: "fs_read", params: {} }] },
      { role: "tool", content: [{ type: "tool-result", id: "a", isFailure: true, result: "No" }] }
    ])
  })
)

it.effect("gives reasoning and its metadata back only to the model that made it", () =>
  Effect.gen(function* () {
    const metadata = { acme: { signature: "SIGNED" } }
    const { model, requests } = yield* bridged([
      { type: "reasoning-start", id: "r" },
      { type: "reasoning-delta", id: "r", delta: "hm" },
      { type: "reasoning-end", id: "r", metadata },
      hi,
      finish("stop")
    ])
    const { reasoning, reply } = yield* ask(model)
    expect(reasoning).toBe("hm")
    const stored = JSON.parse(JSON.stringify(reply.message))
    yield* ask(model, { messages: [user("1"), stored, user("2"), { ...stored, model: "acme:two" }] })
    const [, own, , foreign] = requests[1].prompt.content
    expect(own.content).toMatchObject([{ type: "reasoning", text: "hm", options: metadata }, { text: "Hi" }])
    expect(foreign.content).toMatchObject([{ text: "Hi" }])
  })
)

it.effect("shows a refusal as text", () =>
  Effect.gen(function* () {
    const { model } = yield* bridged([finish("content-filter")])
    expect(yield* ask(model)).toMatchObject({ text: "The model refused to answer.", reply: { finish: "refusal" } })
  })
)

const failing = (reason) => Stream.fail(AiError.make({ module: "Acme", method: "streamText", reason }))

for (const [parts, expected] of [
  [[hi], { reason: "incomplete" }],
  [[hi, finish("unknown")], { reason: "incomplete" }],
  [[hi, { type: "error", error: { message: "Overloaded" } }, finish("stop")], { reason: "server" }],
  [
    failing(new AiError.RateLimitError({ retryAfter: Duration.seconds(2) })),
    { reason: "rate-limit", retryAfterMs: 2000 }
  ],
  [failing(new AiError.InvalidRequestError({ description: "prompt is too long" })), { reason: "context-overflow" }],
  [failing(new AiError.InvalidRequestError({ description: "no" })), { reason: "invalid-request" }],
  [failing(new AiError.NetworkError({ reason: "TransportError", method: "POST", url: "/" })), { reason: "network" }],
  [
    failing(new AiError.AuthenticationError({ kind: "InvalidKey", description: "sk-12345678" })),
    { reason: "authentication" }
  ]
]) {
  it.effect(`fails in one line, as ${expected.reason}`, () =>
    Effect.gen(function* () {
      const { model } = yield* bridged(parts, { secrets: [Redacted.make("sk-12345678")] })
      const { error, reply } = yield* ask(model)
      expect(reply).toBeUndefined()
      expect(error).toMatchObject(expected)
      expect(error.message).not.toMatch(/\n|sk-1/)
    })
  )
}

it.effect("times out when the model goes quiet", () =>
  Effect.gen(function* () {
    const { model } = yield* bridged(Stream.concat(Stream.make(hi), Stream.never), { idleTimeout: "2 seconds" })
    const fiber = yield* Effect.forkChild(ask(model))
    yield* TestClock.adjust("3 seconds")
    expect(yield* Fiber.join(fiber)).toMatchObject({ text: "Hi", error: { reason: "timeout" } })
  })
)

it.effect("refuses a request for another model", () =>
  Effect.gen(function* () {
    const { model, requests } = yield* bridged([hi, finish("stop")])
    expect((yield* ask(model, { model: "two" })).error.message).toContain("cannot name another model")
    expect(requests).toEqual([])
  })
)

it.effect("never asks for strict tools, since their schemas may be open", () =>
  Effect.gen(function* () {
    const { model, requests } = yield* bridged([hi, finish("stop")])
    yield* ask(model, { tools })
    expect(Tool.getStrictMode(requests[0].tools[0])).toBe(false)
  })
)
