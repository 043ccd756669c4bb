import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { ModelCall, ToolCall } from "effect-capstan/stage"
import { call, Echo, reply, results, world } from "../harness.ts"

const [a, b] = ["a", "b"].map((name) => Plugin.make(name))
const echoing = [call("echo", { text: "x" }), "ok"]

it.effect("after-hooks get the call as it ran, and how long it took", () => {
  const seen = []
  const answer = reply([echoing[0]], "tool_calls")
  const plugin = a
    .tool(Echo, ({ text }) => Effect.as(TestClock.adjust(30), text))
    .afterLlmCall("x", ({ model }, { durationMs, error }) => void seen.push([model, durationMs, error]))
    .afterToolCall("x", ({ name }, { durationMs, error }) => void seen.push([name, durationMs, error]))
  const { run, provide } = world({
    plugins: [plugin, b.beforeLlmCall("x", (request) => ({ ...request, model: "small" }))],
    script: [Stream.fromEffect(Effect.as(TestClock.adjust(200), answer)), "ok"]
  })
  return Effect.map(provide(run()), () =>
    expect(seen).toEqual([
      ["small", 200, undefined],
      ["echo", 30, undefined],
      ["small", 0, undefined]
    ])
  )
})

it.effect("afterToolCall gets the arguments that ran, though a later plugin changed them", () => {
  const seen = []
  const plugins = [
    a.tool(Echo, ({ text }) => text).afterToolCall("x", (ran) => void seen.push(ran.arguments)),
    b.beforeToolCall("x", () => ToolCall.proceed({ text: "changed" }))
  ]
  const { run, provide } = world({ plugins, script: echoing })
  return Effect.map(provide(run()), () => expect(seen).toEqual([{ text: "changed" }]))
})

it.effect("afterLlmCall does not take a call that another hook makes for its own", () => {
  const seen = []
  const aside = { purpose: "step", system: "Aside", messages: [], tools: [] }
  const plugins = [
    a.afterLlmCall("x", ({ system }) => void seen.push(system)),
    b.afterLlmCall("x", ({ system }) => (system === "Own" ? Stream.runDrain(ModelCall.run(aside)) : undefined))
  ]
  const { run, provide } = world({ system: "Own", plugins })
  return Effect.map(provide(run()), () => expect(seen).toEqual(["Aside", "Own"]))
})

it.effect("afterLlmCall is not told of a call that is interrupted", () =>
  Effect.gen(function* () {
    const [seen, started] = [[], yield* Deferred.make()]
    const hanging = Stream.fromEffect(Effect.andThen(Deferred.succeed(started, 1), Effect.never))
    const { run, provide } = world({
      plugins: [a.afterLlmCall("x", (_, outcome) => void seen.push(outcome))],
      script: [Stream.concat(Stream.make({ kind: "text", delta: "Half" }), hanging), "ok"]
    })
    yield* Effect.gen(function* () {
      const fiber = yield* Effect.forkChild(run())
      yield* Effect.andThen(Deferred.await(started), Fiber.interrupt(fiber))
      expect(seen).toEqual([])
      yield* run()
      expect(seen).toHaveLength(1)
    }).pipe(provide)
  })
)

it.effect("an after-hook that fails is logged, and changes nothing", () => {
  const broken = b
    .afterLlmCall("x", () => Effect.fail("no model"))
    .afterToolCall("x", () => Promise.reject(new Error("no tool")))
  const { run, provide, requests, logs } = world({
    plugins: [a.tool(Echo, ({ text }) => text), broken],
    script: echoing
  })
  return Effect.map(provide(run()), (answer) => {
    expect([answer, results(requests[1])]).toMatchObject(["ok", [{ status: "ok", content: "x" }]])
    expect(logs).toEqual(["no model", "no tool", "no model"].map((why) => expect.stringContaining(why)))
  })
})
