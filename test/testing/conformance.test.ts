/** Our adapters and built-ins pass the suites, and planted faults do not. The stores' run is in ../tape. */
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Layer, Queue, Schema, Stream } from "effect"
import { AiError, LanguageModel, Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { all } from "effect-capstan/builtin"
import { ProviderError } from "effect-capstan/core"
import { Bridge, Demo } from "effect-capstan/provider"
import { Environment, Model } from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Conformance } from "effect-capstan/testing"
import { temporaryFolder } from "../package/workspace.ts"
import { always, anthropic, build, chat, chunk, serve, sse, streaming } from "../provider/loopback.ts"

const passes = (cases) => {
  for (const { name, run } of cases) it.effect(name, () => run)
}

/** The one case whose name matches must fail, for a reason that matches. */
const catches = (cases, name, reason = /./) =>
  Effect.gen(function* () {
    const named = cases.filter((each) => each.name.includes(name))
    expect(named).toHaveLength(1)
    const error = yield* Effect.flip(named[0].run)
    expect(error).toMatchObject({ _tag: "NotConforming", message: expect.stringMatching(reason) })
  })

const failures = {
  authentication: [401, "Bad key"],
  "invalid-request": [400, "Unknown field"],
  "context-overflow": [400, "prompt is too long"],
  quota: [402, "Your credit balance is too low"],
  "rate-limit": [429, "Slow down"],
  server: [500, "Oops"]
}

const halves = (value) => [JSON.stringify(value).slice(0, 5), JSON.stringify(value).slice(5)]

const overHttp = (protocol, { start, end }) =>
  Effect.fnUntraced(function* (script) {
    let open = 0
    const server = yield* serve((response) => {
      open++
      response.on("close", () => open--)
      const [status, message] = failures[script.failure] ?? []
      if (status) return always({ error: { message } }, status)(response)
      streaming(response).write(sse(...start(script)))
      if (script.stop !== "stall") response.end(script.stop ? "" : sse(...end(script)))
    })
    const layer = Layer.effect(Model, build(protocol.layer({ model: "m", baseUrl: server.baseUrl })))
    return { layer, requests: () => server.requests.length, open: () => open }
  })

const chatCompletions = overHttp(chat, {
  start: ({ text }) => text.map((content) => chunk({ content })),
  end: ({ calls, usage }) => [
    ...calls.map(({ id, name }, index) => chunk({ tool_calls: [{ index, id, function: { name } }] })),
    ...[0, 1].flatMap((half) =>
      calls.map((call, index) =>
        chunk({ tool_calls: [{ index, function: { arguments: halves(call.arguments)[half] } }] })
      )
    ),
    chunk({}, calls.length > 0 ? "tool_calls" : "stop"),
    { choices: [], usage: usage && { prompt_tokens: usage.inputTokens, completion_tokens: usage.outputTokens } },
    "[DONE]"
  ]
})

const block = (index, content_block, deltas) => [
  { type: "content_block_start", index, content_block },
  ...deltas.map((delta) => ({ type: "content_block_delta", index, delta }))
]

const messages = overHttp(anthropic, {
  start: ({ text, usage }) => [
    { type: "message_start", message: { usage: { input_tokens: usage?.inputTokens } } },
    ...block(
      0,
      { type: "text", text: "" },
      text.map((piece) => ({ type: "text_delta", text: piece }))
    )
  ],
  end: ({ calls, usage }) => [
    ...calls.flatMap(({ id, name, arguments: given }, index) =>
      block(
        index + 1,
        { type: "tool_use", id, name },
        halves(given).map((partial_json) => ({ type: "input_json_delta", partial_json }))
      )
    ),
    {
      type: "message_delta",
      delta: { stop_reason: calls.length > 0 ? "tool_use" : "end_turn" },
      usage: { output_tokens: usage?.outputTokens }
    },
    { type: "message_stop" }
  ]
})

const aiReasons = {
  authentication: () => new AiError.AuthenticationError({ kind: "InvalidKey" }),
  "invalid-request": () => new AiError.InvalidRequestError({ description: "Unknown field" }),
  "context-overflow": () => new AiError.InvalidRequestError({ description: "prompt is too long" }),
  quota: () => new AiError.QuotaExhaustedError({}),
  "rate-limit": () => new AiError.RateLimitError({}),
  server: () => new AiError.InternalProviderError({ description: "Oops" })
}

const bridge = ({ failure, text, calls, usage, stop }: Conformance.Scripted) =>
  Effect.sync(() => {
    let [requests, open] = [0, 0]
    const finish = {
      type: "finish",
      reason: calls.length > 0 ? "tool-calls" : "stop",
      usage: { inputTokens: { total: usage?.inputTokens }, outputTokens: { total: usage?.outputTokens } }
    }
    const parts = Stream.fromArray([
      ...text.map((delta) => ({ type: "text-delta", id: "t", delta })),
      ...calls.map(({ id, name, arguments: params }) => ({ type: "tool-call", id, name, params })),
      ...(stop ? [] : [finish])
    ])
    const streamText = () => {
      requests++
      if (failure)
        return Stream.fail(AiError.make({ module: "fake", method: "streamText", reason: aiReasons[failure]() }))
      open++
      return Stream.ensuring(
        Stream.concat(parts, stop === "stall" ? Stream.never : Stream.empty),
        Effect.sync(() => open--)
      )
    }
    const fake = Layer.effect(LanguageModel.LanguageModel, LanguageModel.make({ generateText: Effect.die, streamText }))
    return { layer: Bridge.layer(fake), requests: () => requests, open: () => open }
  })

const demo = ({ text, calls }) =>
  Effect.succeed({ layer: Demo.layer({ script: [{ text: text.join(""), calls }] }), requests: () => 0, open: () => 0 })

describe("Chat Completions", () => passes(Conformance.model(chatCompletions)))
describe("Anthropic", () => passes(Conformance.model(messages)))
describe("Bridge", () => passes(Conformance.model(bridge)))
describe("Demo", () => passes(Conformance.model(demo, { without: ["usage", "failure", "stop"] })))

describe.each(all.map((plugin) => [plugin.name, plugin]))("the built-in %s", (name, plugin) => {
  const world = name === "fs" ? Environment.layerLocal({ workspace: temporaryFolder() }) : undefined
  passes(Conformance.plugin(plugin, { builtins: all, world, check: { runs: 20 } }))
})

describe("a plugin that provides the store", () => {
  const plugin = Plugin.make("vault")
    .provide(TapeStore, MemoryTapeStore.layer)
    .systemPrompt("reads", () => TapeStore.use((store) => Effect.as(store.list("default"), "It reads.")))
  passes(Conformance.plugin(plugin, { builtins: all, check: { runs: 3 } }))
})

describe("a faulty adapter is caught by", () => {
  const replying = (change) => (stream) =>
    Stream.map(stream, (event) => (event.kind === "reply" ? { ...event, ...change(event) } : event))
  const withContent = (change) =>
    replying(({ message }) => ({ message: { ...message, content: change(message.content) } }))
  const zero = { inputTokens: 0, outputTokens: 0 }
  const faults = {
    "text deltas": (stream) => Stream.drop(stream, 1),
    "exactly one reply": (stream) => Stream.concat(stream, stream),
    "a call keeps": withContent((parts) => parts.map((part) => ({ ...part, arguments: "{}" }))),
    "parallel calls": withContent((parts) => parts.toReversed()),
    "as reported": replying(() => ({ usage: zero })),
    "unknown, not zero": replying(() => ({ usage: zero })),
    "class quota": Stream.mapError(({ message }) => new ProviderError({ reason: "rate-limit", message })),
    "is cut": Stream.mapError(({ message }) => new ProviderError({ reason: "invalid-request", message })),
    "never retries": (stream, _request, again) => Stream.catch(stream, again),
    "not changed": (stream, request) => (request.messages.shift(), stream),
    "releases the request": (stream) =>
      Stream.callback((queue) => Effect.forkDetach(Stream.runForEach(stream, (event) => Queue.offer(queue, event))))
  }
  it.effect.each(Object.keys(faults))("%s", (name) => {
    const breaking = (model) => ({
      ...model,
      stream: (request) => faults[name](model.stream(request), request, () => model.stream(request))
    })
    const connect = (script) =>
      Effect.map(bridge(script), (fake) => ({
        ...fake,
        layer: Layer.effect(Model, Effect.map(build(fake.layer), breaking))
      }))
    return catches(Conformance.model(connect), name, /equal|It gave|still open/)
  })
})

describe("a faulty store is caught by", () => {
  const faults = {
    "any text is a session": (store) => ({
      read: (tape) => store.read({ ...tape, session: tape.session.toLowerCase() })
    }),
    "does not continue the tape": (store) => ({
      append: (...args) => Effect.catch(store.append(...args), () => Effect.void)
    }),
    "a position and a limit": (store) => ({ read: (tape, { from }) => store.read(tape, { from }) }),
    "consumes its keys": (store) => ({ append: (lease, entries) => store.append(lease, entries) }),
    "it takes entries": () => ({ remove: () => Effect.void }),
    "the listing outlast": () => ({})
  }
  it.effect.each(Object.keys(faults))("%s", (name) => {
    const layer = Layer.effect(
      TapeStore,
      Effect.map(MemoryTapeStore.make, (store) => ({ ...store, ...faults[name](store) }))
    )
    return catches(Conformance.store(layer, { reopen: true }), name, /actual - expected/)
  })
})

describe("a faulty plugin is caught by", () => {
  const plugin = Plugin.make("faulty")
  const taking = (name, parameters) => plugin.tool(Tool.make(name, { parameters }), () => "")
  const dynamic = (parameters) => plugin.tool(Tool.dynamic("t", { parameters }), () => "")
  let starts = 0
  const faults = [
    ["collide with no built-in", taking("fs_read", Schema.Struct({})), /fs_read/],
    ["it starts", plugin.lifespan("down", Effect.fail("No database")), /No database/],
    ["it starts", plugin.lifespan("leak", Effect.forkDetach(Effect.never)), /a fiber/],
    ["it starts", plugin.systemPrompt("broken", () => Effect.die("Broken")), /Broken/],
    [
      "accept its tools",
      taking("t", Schema.Union([Schema.Struct({ a: Schema.String }), Schema.Struct({ b: Schema.String })])),
      /anyOf/
    ],
    ["accept its tools", taking("t", Schema.Struct({ "two words": Schema.String })), /two words/],
    ["accept its tools", dynamic({ type: "object", properties: { a: { $ref: "#/$defs/A" } } }), /\$defs\/A/],
    ["another start", plugin.systemPrompt("now", () => Effect.map(Clock.currentTimeMillis, String)), /\+ {2}90061000/],
    ["another start", plugin.systemPrompt("count", () => `Start ${starts++}`), /\+ {2}Start/],
    [
      "keeps the laws",
      taking("t", Schema.Struct({})).buildTapeContext("drop", () => [
        { role: "tool", callId: "x", name: "t", status: "ok", content: "" }
      ]),
      /requests are acceptable/
    ]
  ]
  it.effect.each(faults)("%s (%#)", ([name, faulty, reason]) =>
    catches(Conformance.plugin(faulty, { builtins: all }), name, reason)
  )
})
