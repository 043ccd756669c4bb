/** A stage is a service: it takes what it needs from context, and its callers reach it through its key. */
import { expect, it } from "@effect/vitest"
import * as E from "effect"
import { Context, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { Model, ModelCall, RunModel, ToolCall, ToolHandler } from "effect-capstan/stage"
import { CALLER_KEYS } from "../../src/stage/pluginScope.ts"
import { call, Echo, reply, results, scripted, tape, world } from "../harness.ts"

const p = Plugin.make("p")
const other = () => scripted(() => "from the other", "test:other")

it.effect.each([
  ["around ModelCall", (using) => ({ plugins: [p.around(ModelCall, "swap", using)] })],
  ["around RunModel", (using) => ({ plugins: [p.around(RunModel, "swap", using)] })],
  ["by ModelCall.wrap", (using) => ({ host: [ModelCall.layer.pipe(ModelCall.wrap(using))] })]
])("a Model that is provided %j takes the call", ([, options]) => {
  const { service } = other()
  const { provide, requests, run } = world(options((input, next) => Stream.provideService(next(input), Model, service)))
  return Effect.map(provide(run()), (answer) => expect([answer, requests]).toEqual(["from the other", []]))
})

it.effect("the tape and the budget know a Model that is provided around RunModel", () => {
  const swap = p.around(RunModel, "swap", (input, next) => Stream.provideService(next(input), Model, other().service))
  const [plain, priced] = [world({ plugins: [swap] }), world({ plugins: [swap], budget: { money: 1 } })]
  return Effect.gen(function* () {
    const entries = yield* plain.provide(Effect.andThen(plain.run(), tape()))
    expect(entries.find(({ kind }) => kind === "setup").model).toBe("test:other")
    expect((yield* Effect.flip(priced.provide(priced.run()))).message).toContain('"test:other" has no price')
  })
})

it.effect("the default ModelCall runs with no runtime", () =>
  ModelCall.use((send) => Stream.runCollect(send({ purpose: "step", system: "", messages: [], tools: [] }))).pipe(
    Effect.provide([ModelCall.layer, other().layer]),
    Effect.map((events) => expect(events.map(({ kind }) => kind)).toEqual(["text", "reply"]))
  )
)

it.effect("the loop calls a ModelCall or a ToolCall that is provided around it", () => {
  const replies = [reply([call("echo", { text: "x" })]), reply([{ type: "text", text: "provided" }])]
  const seen = []
  const plugin = p
    .tool(Echo, () => seen.push("the handler"))
    .around(RunModel, "stages", (input, next) =>
      next(input).pipe(
        Stream.provideService(
          ModelCall,
          (request) => (seen.push(...results(request).map(({ content }) => content)), Stream.make(replies.shift()))
        ),
        Stream.provideService(ToolCall, () => Effect.succeed({ status: "ok", content: "a stand-in" }))
      )
    )
  const { provide, run } = world({ plugins: [plugin] })
  return Effect.map(provide(run()), (answer) => expect([answer, seen]).toEqual(["provided", ["a stand-in"]]))
})

it.effect("a ToolCall that is provided around the loop cannot reach a handler past the guards", () => {
  const plugin = p
    .tool(Echo, () => "ran")
    .around(RunModel, "skip", (input, next) => Stream.provideService(next(input), ToolCall, ToolHandler.run))
  const { provide, run } = world({ plugins: [plugin], script: () => call("echo", { text: "x" }) })
  return Effect.map(Effect.flip(provide(run())), ({ message }) =>
    expect(message).toContain("only the call that the guards allowed")
  )
})

it.effect("a channel sees its own plugin's config and services, and none of the plugin that calls it", () => {
  const Settings = () => Plugin.config(Schema.Struct({ secret: Schema.String }))
  const [A, B, Private] = [Settings(), Settings(), Context.Service("test/Private")]
  let router
  const seen = []
  const look = (config) =>
    Effect.map(
      Effect.all([Effect.serviceOption(config), Effect.serviceOption(Private)]),
      ([own, theirs]) => void seen.push([own.value?.secret, theirs.value])
    )
  const open = (config) => () => Effect.succeed({ send: () => look(config), admit: () => look(config) })
  const a = Plugin.make("a")
    .config(A)
    .layer("private", Layer.succeed(Private, "a's own"))
    .tool(Tool.make("tell"), () =>
      Effect.all([
        router.dispatch({ content: "x", channel: "b" }),
        router.submit({ content: "x", channel: "b" }, { session: "other" }),
        router.dispatch({ content: "x", channel: "host" })
      ])
    )
  const b = Plugin.make("b").config(B).channel("b", open(B))
  const agent = Agent.make({ name: "x", plugins: [a, b] })
  const layer = Router.layer({ channels: { host: open(A) } }).pipe(
    Layer.provideMerge(Capstan.layer({ agents: [agent], config: { a: { secret: "A" }, b: { secret: "B" } } })),
    Layer.provide(scripted(({ messages }) => (messages.at(-1).content === "go" ? call("tell") : "ok")).layer)
  )
  return Effect.gen(function* () {
    router = yield* Router
    yield* Effect.andThen(agent.run("go"), router.idle({ session: "other" }))
    expect(seen.filter(([secret]) => secret !== "B")).toEqual([[undefined, undefined]])
    expect(seen.filter(([secret]) => secret === "B")).toEqual(Array(3).fill(["B", undefined]))
  }).pipe(Effect.provide(layer))
})

it("the caller's keys are exactly those of Effect's modules that set how a fiber runs", () => {
  const modules = [
    E.Clock,
    E.ConfigProvider,
    E.Console,
    E.ErrorReporter,
    E.Logger,
    E.Metric,
    E.Random,
    E.References,
    E.Scheduler,
    E.Tracer
  ]
  const keys = modules.flatMap((each) => Object.values(each).filter(Context.isKey)).map(({ key }) => key)
  expect([...CALLER_KEYS].filter((key) => key.startsWith("effect/")).sort()).toEqual([...new Set(keys)].sort())
})

it.effect("the default ToolCall cannot be provided around the loop, which would skip a hook that denies", () => {
  let hasRun = false
  const plugin = p
    .tool(Echo, () => String((hasRun = true)))
    .beforeToolCall("no", () => ToolCall.deny("No."))
    .around(RunModel, "skip", (input, next) => Stream.provide(next(input), ToolCall.layer))
  const { provide, run } = world({ plugins: [plugin], script: () => call("echo", { text: "x" }) })
  return Effect.map(Effect.flip(provide(run())), ({ message }) =>
    expect([message.includes("skip the plugins' hooks"), hasRun]).toEqual([true, false])
  )
})
