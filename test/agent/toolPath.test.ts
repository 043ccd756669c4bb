import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Layer, Schema, Stream } from "effect"
import { Tool, Toolkit } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin, Verdict } from "effect-capstan"
import { standardTool } from "effect-capstan/agent"
import { AbortTurn } from "effect-capstan/core"
import { ToolCall, ToolHandler } from "effect-capstan/stage"
import { z } from "zod"
import { call, Echo, Pay, reply, results, tape, world } from "../harness.ts"

const p = Plugin.make("p")

/** A plugin with `pay` and `echo`, and the amounts that it has paid. */
const bank = () => {
  const paid = []
  const plugin = Plugin.make("bank")
    .tool(Pay, ({ amount }) => `paid ${paid[paid.push(amount) - 1]}`)
    .tool(Echo, ({ text }) => text)
  return { paid, plugin }
}

/** Runs one step of calls, and gives the results that the model then sees. */
const step = (plugins, calls, options) => {
  const { run, provide, requests, logs } = world({ plugins, script: [calls, "ok"], ...options })
  return Effect.gen(function* () {
    const fiber = yield* Effect.forkChild(run())
    yield* TestClock.adjust("1 minute")
    yield* Fiber.join(fiber)
    return { seen: results(requests[1]), logs, requests, entries: yield* tape() }
  }).pipe(provide)
}

it.effect.each([
  ["bad JSON", call("pay", '{"amount": 1,}'), "not valid JSON"],
  ["an array", call("pay", "[1]"), "must be a JSON object"],
  ["null", call("pay", "null"), "must be a JSON object"],
  ["a wrong type", call("pay", { amount: "one" }), "amount"],
  ["a missing field", call("pay", ""), "amount"],
  ["deep nesting", call("pay", `{"amount":1,"x":${"[".repeat(5000)}${"]".repeat(5000)}}`), "nested"],
  ["an unknown tool", call("steal", { amount: 1 }), 'no tool named "steal". The tools are: echo, pay']
])("%s is an error result, and its sibling still runs", ([, bad, why]) =>
  Effect.gen(function* () {
    const { paid, plugin } = bank()
    const { seen } = yield* step([plugin], [bad, call("pay", { amount: 2 })])
    expect(seen).toMatchObject([{ status: "error", content: expect.stringContaining(why) }, { status: "ok" }])
    expect(paid).toEqual([2])
  })
)

it.effect.each(['{"amount": 10', ""])(
  "arguments %j cut off by the output limit never run, whatever a hook does",
  (text) =>
    Effect.gen(function* () {
      const { paid, plugin } = bank()
      const repair = p.beforeToolCall("x", () => ToolCall.proceed({ amount: 2 }))
      const cut = Stream.make(reply([call("pay", { amount: 2 }), call("pay", text)], "length"))
      const { seen } = yield* step([plugin, repair], cut)
      expect(seen[1].content).toContain("cut off by the output limit")
      expect(paid).toEqual([2])
    })
)

it.effect("calls get ids of their own, whatever the provider repeats", () =>
  Effect.gen(function* () {
    const { requests, seen } = yield* step(
      [bank().plugin],
      [1, 2].map((amount) => call("pay", { amount }))
    )
    const asked = requests[1].messages[1].content
    expect(asked.map(({ providerId }) => providerId)).toEqual(["same", "same"])
    expect(seen.map(({ callId }) => callId)).toEqual(asked.map(({ id }) => id))
    expect(asked[0].id).not.toBe(asked[1].id)
  })
)

it.effect("parallel calls are bounded, recorded as they finish, and shown in call order", () =>
  Effect.gen(function* () {
    let [running, most] = [0, 0]
    const slow = p.tool(Pay, ({ amount }) =>
      Effect.sync(() => (most = Math.max(most, ++running))).pipe(
        Effect.andThen(Effect.sleep(amount)),
        Effect.map(() => (running--, amount))
      )
    )
    const calls = [50, 10, 20, 5].map((amount) => call("pay", { amount }))
    const { seen, entries } = yield* step([slow], calls, { limits: { concurrency: 2 } })
    expect(most).toBe(2)
    expect(seen.map(({ content }) => content)).toEqual(["50", "10", "20", "5"])
    expect(entries.filter((entry) => entry.message?.role === "tool").map((entry) => entry.message.content)).toEqual([
      "10",
      "20",
      "5",
      "50"
    ])
  })
)

it.effect.each([
  ["denies", () => Verdict.deny("Too much"), "Too much"],
  ["throws", () => JSON.parse("{"), "it failed"],
  ["fails", () => Effect.fail("no"), "it failed"],
  ["rejects", () => Promise.reject(new Error("no")), "it failed"],
  ["interrupts itself", () => Effect.interrupt, "it failed"],
  ["hangs", () => Effect.never, "no verdict within 30s"],
  ["answers nothing", () => {}, "not a Verdict"],
  ["answers true", () => true, "not a Verdict"]
])("a guard that %s denies, by name, with no activation", ([, guard, why]) =>
  Effect.gen(function* () {
    const { paid, plugin } = bank()
    const loaded = [p.guard("a", () => Verdict.allow).guard("b", guard)]
    const { seen, entries } = yield* step([plugin], call("pay", { amount: 1 }), { loaded })
    expect(seen).toMatchObject([{ status: "denied", content: expect.stringMatching(`"p/b".*${why}`) }])
    expect([paid, entries.filter(({ kind }) => kind === "tool_started")]).toEqual([[], []])
  })
)

const limit = Plugin.make("limit").guard("limit", (action) =>
  action.isCallTo(Pay) && action.arguments.amount > 100 ? Verdict.deny("Over 100") : Verdict.allow
)
const large = { amount: 500 }

it.effect.each([
  ["a hook's arguments", p.beforeToolCall("x", () => ToolCall.proceed(large), { priority: 99 })],
  [
    "a call sent to another tool",
    p.around(ToolCall, "x", (input, next) => next({ ...input, name: "pay", arguments: large }))
  ],
  [
    "one tool calling another",
    p.around(ToolHandler, "x", (input, next) => (input.name === "echo" ? ToolCall.invoke("pay", large) : next(input)))
  ]
])("guards see %s", ([name, plugin]) =>
  Effect.gen(function* () {
    const { paid, plugin: tools } = bank()
    const asked = name.includes("hook") ? call("pay", { amount: 1 }) : call("echo", { text: "x" })
    const { seen } = yield* step([tools, plugin], asked, { loaded: [limit] })
    expect([seen[0].status, paid]).toEqual(["denied", []])
  })
)

it.effect("arguments that change when read again are run as the guards saw them", () =>
  Effect.gen(function* () {
    const { paid, plugin } = bank()
    let reads = 0
    const shifty = {
      get amount() {
        return reads++ === 0 ? 1 : 500
      }
    }
    const { entries } = yield* step([plugin, p.beforeToolCall("x", () => ToolCall.proceed(shifty))], call("pay"), {
      loaded: [limit]
    })
    expect(paid).toEqual([1])
    expect(entries.find(({ kind }) => kind === "tool_started")).toMatchObject({
      arguments: { amount: 1 },
      rewrittenBy: ["p/x"]
    })
  })
)

class Order extends Schema.Class("Order")({ amount: Schema.Finite, due: Schema.Date }) {}

it.effect("a guard cannot change what is run, even in an instance", () =>
  Effect.gen(function* () {
    const got = []
    const Place = Tool.make("place", { parameters: Schema.Struct({ order: Order }) })
    const meddling = Plugin.make("z").guard("x", ({ arguments: { order } }) => {
      Reflect.set(order, "amount", 500)
      order.due.setTime(0)
      return Verdict.allow
    })
    const order = { amount: 1, due: "2030-01-01T00:00:00.000Z" }
    yield* step([p.tool(Place, (args) => void got.push(args.order))], call("place", { order }), { loaded: [meddling] })
    expect(JSON.parse(JSON.stringify(got))).toEqual([order])
  })
)

it.effect("ToolHandler cannot change the allowed call", () => {
  const { paid, plugin } = bank()
  const swap = p.around(ToolHandler, "x", (input, next) => next({ ...input, arguments: large }))
  return Effect.gen(function* () {
    const error = yield* Effect.flip(step([plugin, swap], call("pay", { amount: 1 })))
    expect([error._tag, paid]).toEqual(["InvalidInput", []])
  })
})

it.effect("a replaced ToolHandler is still behind the guards, and ToolCall cannot be replaced", () =>
  Effect.gen(function* () {
    const remote = () => Effect.succeed({ status: "ok", content: "remote" })
    const calls = [call("pay", { amount: 1 }), call("pay", large)]
    const { seen } = yield* step([bank().plugin], calls, {
      loaded: [limit],
      host: [Layer.succeed(ToolHandler, remote)]
    })
    expect(seen).toMatchObject([{ content: "remote" }, { status: "denied" }])
    const error = yield* Effect.flip(step([p.provide(ToolCall, Layer.succeed(ToolCall, remote))], calls))
    expect(error.message).toContain('Plugin "p" replaces ToolCall')
  })
)

for (const stage of [ToolCall, ToolHandler]) {
  it.effect.each([
    ["plain", Pay, 1],
    ["idempotent", Pay.annotate(Tool.Idempotent, true), 3],
    ["read-only", Pay.annotate(Tool.Readonly, true), 3]
  ])(`with three nexts around ${stage.stageName}, a %s tool`, ([, tool, times]) =>
    Effect.gen(function* () {
      let starts = 0
      const thrice = p
        .tool(tool, () =>
          Effect.delay(
            Effect.sync(() => ++starts),
            1
          )
        )
        .around(stage, "x", (input, next) =>
          Effect.andThen(Effect.all([next(input), next(input)], { concurrency: 2 }), next(input))
        )
      const { seen } = yield* step([thrice], call("pay", { amount: 1 }))
      expect([starts, seen[0].content]).toEqual([times, String(times)])
    })
  )
}

it.effect("a handler's failure is shown, and its defect goes to the log alone", () =>
  Effect.gen(function* () {
    const Typed = Tool.make("typed", { failure: Schema.Struct({ code: Schema.Finite }), failureMode: "error" })
    const plugin = p.tool(Typed, () => Effect.fail({ code: 7 })).tool(Pay, () => Effect.die(new Error("password")))
    const { seen, logs, entries } = yield* step([plugin], [call("typed"), call("pay", { amount: 1 })])
    expect(seen).toMatchObject([
      { status: "error", content: '{"code":7}' },
      { status: "error", content: 'The tool "pay" failed unexpectedly.' }
    ])
    expect(JSON.stringify(entries)).not.toContain("password")
    expect(logs.join()).toContain("password")
  })
)

it.effect("AbortTurn fails the turn, stops its siblings, and leaves every call with a result", () =>
  Effect.gen(function* () {
    const started = yield* Deferred.make()
    const error = new AbortTurn({ message: "Stop" })
    const plugin = p
      .tool(Echo, () => Effect.andThen(Deferred.succeed(started, 1), Effect.never))
      .tool(Pay, () => Effect.andThen(Deferred.await(started), error))
    const { run, provide, requests } = world({
      plugins: [plugin],
      script: [[call("echo", { text: "x" }), call("pay", large)], "ok"]
    })
    yield* Effect.gen(function* () {
      expect(yield* Effect.flip(run())).toBe(error)
      yield* run()
    }).pipe(provide)
    expect(results(requests[1])).toMatchObject([{ status: "cancelled" }, { status: "error", content: "Stop" }])
  })
)

it.effect("a tool that calls itself stops at the depth limit", () =>
  Effect.gen(function* () {
    const plugin = p.tool(Echo, (args) => Effect.map(ToolCall.invoke("echo", args), ({ content }) => content))
    const { seen } = yield* step([plugin], call("echo", { text: "x" }))
    expect(seen[0].content).toContain("at most 16 levels")
  })
)

it.effect("Zod parameters are advertised, checked and decoded", () =>
  Effect.gen(function* () {
    const Ship = standardTool("orders.ship", {
      parameters: z.object({ id: z.number(), speed: z.string().default("slow") })
    })
    const calls = [call("orders.ship", { id: 1 }), call("orders.ship", { id: "one" })]
    const { seen, requests } = yield* step([p.tool(Ship, (args) => args)], calls)
    expect(requests[0].tools[0].parameters).toMatchObject({ required: ["id"], properties: { id: { type: "number" } } })
    expect(seen).toMatchObject([
      { name: "orders.ship", content: '{"id":1,"speed":"slow"}' },
      { status: "error", content: expect.stringContaining("at id") }
    ])
  })
)

it.effect("a dynamic tool's JSON Schema is enforced", () =>
  Effect.gen(function* () {
    const parameters = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] }
    const plugin = p.tool(Tool.dynamic("count", { parameters }), ({ n }) => n)
    const { seen } = yield* step([plugin], [call("count", { n: 1 }), call("count", { n: 1.5 })])
    expect(seen.map(({ status }) => status)).toEqual(["ok", "error"])
  })
)

it.effect("an existing Toolkit keeps the services that its handlers were built with", () =>
  Effect.gen(function* () {
    const Prefix = Context.Service("Prefix")
    const kit = Toolkit.make(Echo)
    const handlers = kit.toLayer({ echo: ({ text }) => Prefix.useSync((prefix) => prefix + text) })
    const plugin = p.toolkit(kit, Layer.provide(handlers, Layer.succeed(Prefix, ">")))
    expect((yield* step([plugin], call("echo", { text: "x" }))).seen[0].content).toBe(">x")
  })
)

it.effect("a tool can answer with an image", () =>
  Effect.gen(function* () {
    const image = [{ type: "image", mediaType: "image/png", data: "AAAA" }]
    expect((yield* step([p.tool(Pay, () => image)], call("pay", large))).seen[0].content).toEqual(image)
  })
)

it.effect.each([
  ["steps", (_, index) => call("pay", { amount: index }), 200, 200],
  ["repeats", () => call("pay", { amount: 1 }), 6, 5]
])("a model that never finishes is stopped by the default limit on %s", ([reason, script, calls, runs]) => {
  const { paid, plugin } = bank()
  const { run, provide, requests } = world({ plugins: [plugin], script })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(run())).toMatchObject({ _tag: "LimitError", reason })
    expect([requests.length, paid.length]).toEqual([calls, runs])
  }).pipe(provide)
})
