import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Logger, Option, Stream, Tracer } from "effect"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Verdict } from "effect-capstan/agent"
import { ProviderError } from "effect-capstan/core"
import { Model, ModelCall, ToolCall } from "effect-capstan/stage"
import { CaptureContent } from "effect-capstan/telemetry"
import { inspect } from "node:util"
import { call, Echo, Pay, scripted, world } from "../harness.ts"

const recorder = () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const under = (parent, indent) =>
    spans
      .filter((span) => Option.getOrUndefined(span.parent) === parent)
      .flatMap((span) => [indent + span.name, ...under(span, `${indent}  `)])
  const named = (name) => spans.filter((span) => span.name === name)
  return {
    spans,
    tracer,
    named,
    traced: Effect.withTracer(tracer),
    tree: (root?) => under(root, ""),
    attributes: (name) => named(name).map((span) => Object.fromEntries(span.attributes)),
    /** All that a tracer was handed. */
    dump: () => inspect(spans, { depth: 20, maxStringLength: null })
  }
}

const busy = Stream.fail(new ProviderError({ reason: "rate-limit", message: "Too many: PRIVATE" }))
const retry = { backoff: 0 }

it.live("nests the turn, its stages, middleware, attempts, guards and tools under the caller's span", () => {
  const { attributes, spans, traced, tree } = recorder()
  const shop = Plugin.make("shop")
    .tool(Echo, ({ text }) => Effect.withSpan(Effect.succeed(text), "own"))
    .around(ModelCall, "cap", (request, next) => next({ ...request, maxTokens: 5 }))
    .beforeToolCall("look", () => {})
    .guard("open", () => Verdict.allow)
  const { provide, run } = world({ plugins: [shop], retry, script: [busy, call("echo", { text: "a" }), "done"] })
  return Effect.gen(function* () {
    expect(yield* run().pipe(Effect.withSpan("caller"), traced)).toBe("done")
    expect(tree().join("\n")).toBe(`caller
  invoke_agent test
    ResolveSession
    LoadState
    BuildPrompt
    RunModel
      SystemPrompt
      BuildContext
      ModelCall
        ModelCall shop/cap
          chat model
          chat model
      execute_tool echo
        ToolCall
          ToolCall shop/look
            guard shop/open
            ToolHandler
              own
      BuildContext
      ModelCall
        ModelCall shop/cap
          chat model
    SaveState
    RenderOutbound
    DispatchOutbound`)
    const ends = spans.map(({ name, status }) => [name, status.exit?._tag]).filter(([, end]) => end !== "Success")
    expect(ends).toEqual([["chat model", "Failure"]])
    expect(attributes("chat model")).toMatchObject([
      { "error.type": "ProviderError.rate-limit", "gen_ai.request.max_tokens": 5 },
      { "gen_ai.response.finish_reasons": ["tool_call"], "gen_ai.conversation.id": "s" },
      { "gen_ai.operation.name": "chat", "gen_ai.provider.name": "test", "gen_ai.usage.output_tokens": 2 }
    ])
    expect(attributes("invoke_agent test")).toMatchObject([
      { "gen_ai.agent.name": "test", "gen_ai.usage.input_tokens": 20, "capstan.turn.status": "done" }
    ])
    expect(attributes("execute_tool echo")).toMatchObject([{ "capstan.plugin": "shop", "capstan.tool.status": "ok" }])
  }).pipe(provide)
})

it.live("takes the runtime's tracer, unless a caller turns tracing off", () => {
  const { named, spans, tracer } = recorder()
  const { provide, run } = world({ host: [Layer.succeed(Tracer.Tracer, tracer)] })
  return Effect.gen(function* () {
    yield* Effect.withTracerEnabled(run(), false)
    expect(spans).toEqual([])
    yield* run()
    expect(named("invoke_agent test")).toHaveLength(1)
  }).pipe(provide)
})

it.live("makes no span when there is no tracer", () => {
  const seen = []
  const look = Effect.map(Effect.option(Effect.currentSpan), (span) => String(seen.push(span)))
  const plugins = [Plugin.make("shop").tool(Echo, () => look)]
  const { provide, run } = world({ plugins, script: [call("echo", { text: "a" }), "done"] })
  return Effect.map(provide(run()), () => expect(seen).toEqual([Option.none()]))
})

it.live("has a child's turn inside its call, a fallback's attempt, and a tool's call to a tool", () => {
  const { named, traced, tree } = recorder()
  const tools = Plugin.make("tools")
    .tool(Echo, ({ text }) => text)
    .tool(Pay, () => Effect.asVoid(ToolCall.invoke("echo", { text: "a" })))
  const spare = scripted([call("pay", { amount: 1 }), "paid"], "test:spare").service
  const model = Layer.succeed(Model, { id: "test:down", stream: () => busy, fallbacks: [spare] })
  const child = Agent.make({ name: "child", model, plugins: [tools], retry: { attempts: 1 } })
  const { provide, run } = world({
    plugins: [Plugin.make("family").agent(child)],
    script: [call("agent.start", { agent: "child", task: "Pay" }), "done"]
  })
  return Effect.map(provide(traced(run())), () => {
    const inside = (name) => tree(named(name)[0]).map((line) => line.trim())
    expect(inside("execute_tool agent.start")).toContain("invoke_agent child")
    expect(inside("invoke_agent child")).toEqual(expect.arrayContaining(["chat down", "chat spare"]))
    expect(inside("execute_tool pay")).toContain("execute_tool echo")
  })
})

/** A turn in which every text that is content says PRIVATE. */
const confidential = (capture) => {
  const seen = recorder()
  const shop = Plugin.make("shop")
    .tool(Echo, ({ text }) => `${text} card 4111`)
    .tool(Pay, () => Effect.die(new Error("PRIVATE defect")))
    .toolResultTransform("redact", (result) => ({ ...result, content: String(result.content).replace("4111", "****") }))
  const calls = [call("echo", { text: "PRIVATE" }), call("pay", { amount: 1 }), call("PRIVATE")]
  const refused = Stream.fail(new ProviderError({ reason: "quota", message: "No credit for PRIVATE" }))
  const { agent } = world({ plugins: [shop], retry, system: "PRIVATE system" })
  const model = scripted([busy, calls, "PRIVATE answer", refused])
  return Effect.forEach(["PRIVATE question", "again"], (text) => Effect.exit(agent.run(text, { session: "s" }))).pipe(
    Effect.provideService(CaptureContent, capture),
    seen.traced,
    Effect.provide(Layer.provide(Capstan.layer({ agents: [agent] }), model.layer)),
    Effect.provide(Logger.layer([Logger.tracerLogger])),
    Effect.map((exits) => ({ ...seen, exits }))
  )
}

it.live("hands the tracer no content: not in an attribute, an exit or a log", () =>
  Effect.map(confidential(false), ({ attributes, dump, exits }) => {
    expect(dump()).not.toContain("PRIVATE")
    expect(attributes("invoke_agent test")[1]["error.type"]).toBe("ProviderError.quota")
    expect(attributes("execute_tool _OTHER")).toMatchObject([{ "error.type": "tool_error" }])
    expect(inspect(exits, { depth: 9 })).toContain("No credit for PRIVATE")
  })
)

it.live("hands it content when asked, as a transform has left it", () =>
  Effect.map(confidential(true), ({ attributes, dump }) => {
    const last = attributes("chat model")[2]
    expect(JSON.parse(last["gen_ai.system_instructions"])).toEqual([{ type: "text", content: "PRIVATE system" }])
    expect(JSON.parse(last["gen_ai.input.messages"]).slice(0, 3)).toMatchObject([
      { role: "user", parts: [{ type: "text", content: "PRIVATE question" }] },
      { role: "assistant", parts: [{ type: "tool_call", name: "echo", arguments: { text: "PRIVATE" } }, {}, {}] },
      { role: "tool", parts: [{ type: "tool_call_response", response: "PRIVATE card ****" }] }
    ])
    expect(JSON.parse(last["gen_ai.output.messages"])).toEqual([
      { role: "assistant", parts: [{ type: "text", content: "PRIVATE answer" }], finish_reason: "stop" }
    ])
    expect(attributes("execute_tool echo")).toMatchObject([
      { "gen_ai.tool.call.arguments": '{"text":"PRIVATE"}', "gen_ai.tool.call.result": "PRIVATE card ****" }
    ])
    for (const words of ["No credit for PRIVATE", "PRIVATE defect"]) expect(dump()).toContain(words)
    expect(dump()).not.toContain("card 4111")
  })
)

it.live("ends every span of a turn that is interrupted, and marks none as an error", () => {
  const { attributes, spans, traced } = recorder()
  const began = Latch.makeUnsafe()
  const { provide, run } = world({ script: [Stream.fromEffect(Effect.andThen(began.open, Effect.never))] })
  return Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(traced(run()))
    yield* Effect.andThen(began.await, Fiber.interrupt(fiber))
    expect(attributes("invoke_agent test")).toMatchObject([{ "capstan.turn.status": "interrupted" }])
    expect(spans.filter((span) => span.status._tag !== "Ended" || span.attributes.has("error.type"))).toEqual([])
  }).pipe(provide)
})

it.live("still blames middleware that gives no Stream", () => {
  const { provide, run } = world({ plugins: [Plugin.make("bad").around(ModelCall, "none", () => undefined)] })
  return Effect.map(provide(Effect.flip(recorder().traced(run()))), ({ message }) =>
    expect(message).toMatch(/"none" of plugin "bad".*must return a Stream/)
  )
})
