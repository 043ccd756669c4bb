/** Policy over all agents: shared plugins, a model for each turn, budgets, spending limits and redaction. */
import { expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Logger, Schema, Stream, Tracer } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { Router, Timers } from "effect-capstan/channel"
import { ModelCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { CaptureContent } from "../../src/stage/span.ts"
import { redacted } from "../../src/tape/redaction.ts"
import { desk } from "../channel/desk.ts"
import { call, reply, scripted, tape, world } from "../harness.ts"
import { asking, bank, household, named, start, team } from "./family.ts"

const prices = { "test:model": { input: 1e5, output: 0 } }

it.effect("everyAgent reaches children, and a replay", () => {
  let calls = 0
  const meter = Plugin.make("meter").around(ModelCall, "count", (request, next) => (calls++, next(request)))
  const lead = named("lead", team("team", named("kid")))
  const options = { agents: [lead], everyAgent: [meter, Plugin.make("tone").promptFragment("tone", "Be kind.")] }
  const { open, requests, read } = household({ lead: [start("kid")], kid: [] }, options)
  return Effect.gen(function* () {
    yield* open()(lead.run("Go", { session: "s" }))
    expect([calls, requests.map(({ system }) => system)]).toEqual([
      3,
      ["lead", "kid", "lead"].map((name) => `${name}\n\nBe kind.`)
    ])
    expect(yield* Test.replay(options, yield* read("s"))).toMatchObject({ requests: 2 })
  })
})

it.effect("two agents may each hold a tool of one name, and one agent may not hold both", () => {
  const [orders, users] = ["orders", "users"].map((name) => Plugin.make(name).tool(Tool.make("lookup"), () => name))
  const [a, b] = [named("a", orders), named("b", users)]
  const { open, read } = household({ a: [call("lookup")], b: [call("lookup")] }, { agents: [a, b] })
  return Effect.gen(function* () {
    expect(yield* open()(Effect.all([a.run("Go", { session: "s" }), b.run("Go")]))).toEqual(["orders", "users"])
    yield* Test.replay({ agents: [a, b] }, yield* read("s"))
    for (const options of [{ agents: [named("a", orders, users)] }, { agents: [a], everyAgent: [users] }])
      expect((yield* Effect.flip(open(options)(Effect.void))).message).toMatch(
        /collide on the tool name "lookup" for agent "a"/
      )
  })
})

it.effect("a plugin chooses each turn's model, for its summary too, and the Layer ends with the turn", () => {
  const Tenant = Context.Service("Tenant")
  const own = scripted(() => "own", "own:model")
  let open = 0
  const counted = Layer.effectDiscard(
    Effect.acquireRelease(
      Effect.sync(() => open++),
      () => Effect.sync(() => open--)
    )
  )
  const choose = Plugin.make("choose")
    .perTurn(Tenant)
    .model("tenant", () => Tenant.useSync((name) => (name === "acme" ? Layer.merge(own.layer, counted) : undefined)))
  const { run, provide, requests } = world({
    plugins: [choose],
    runtime: { restore: () => Layer.succeed(Tenant, "acme") }
  })
  return Effect.gen(function* () {
    const as = (name) => Effect.provideService(run("word ".repeat(500)), Tenant, name)
    expect([yield* as("acme"), yield* as("other"), open]).toEqual(["own", "ok", 0])
    yield* Capstan.compact({ session: "s" })
    expect([requests.length, own.requests.at(-1).purpose]).toEqual([1, "summary"])
    expect((yield* tape()).filter(({ kind }) => kind === "setup").map(({ model }) => model)).toEqual([
      "own:model",
      "test:model"
    ])
  }).pipe(provide)
})

it.effect("a runtime whose plugin chooses the model needs no other, and says so when none is chosen", () => {
  const own = scripted(() => "own").layer
  const choose = Plugin.make("choose").model("tenant", ({ namespace }) => (namespace === "acme" ? own : undefined))
  const a = named("a")
  return Effect.gen(function* () {
    expect(yield* a.run("Go", { namespace: "acme" })).toBe("own")
    expect((yield* Effect.flip(a.run("Go"))).message).toContain('the plugin "choose" chose none')
  }).pipe(Effect.provide(Capstan.layer({ agents: [a], everyAgent: [choose] })))
})

it.effect("a run's own budget holds through a resume, and a wrong one is refused", () => {
  const script = (_, step) => (step === 0 ? call("pay", { amount: 1 }) : call("echo", { text: `${step}` }))
  const { agent, provide, requests } = world({ plugins: [bank().plugin, asking], script, budget: { steps: 2 } })
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(agent.run("Go", { budget: { steps: 4, time: Infinity } }))
    expect([(yield* Effect.flip(Capstan.approve(pending[0].id))).reason, requests.length]).toEqual(["steps", 4])
    expect((yield* Effect.flip(agent.run("Go", { budget: { steps: 0 } }))).message).toContain("budget.steps to 0")
  }).pipe(provide)
})

it.effect("a namespace's spending limit holds across processes, for its period", () => {
  const a = named("a")
  const spendingLimit = (namespace) => (namespace === "free" ? undefined : { money: 2, per: "day" })
  const { open } = household({ a: [] }, { agents: [a], prices, spendingLimit })
  const run = (namespace, options) => open(options)(a.run("Go", { namespace }))
  return Effect.gen(function* () {
    for (const namespace of ["acme", "acme", "other", "free", "free", "free"]) yield* run(namespace)
    expect(yield* Effect.flip(run("acme"))).toMatchObject({
      reason: "money",
      message: expect.stringContaining("starts again at 1970-01-02T00:00:00")
    })
    yield* TestClock.adjust("1 day")
    yield* Effect.all([run("acme"), run("acme"), Effect.flip(run("acme"))])
    expect((yield* Effect.flip(run("other", { prices: {} }))).message).toContain("has no price")
    expect((yield* Effect.flip(run("other", { spendingLimit: { dollars: 1, per: "day" } }))).message).toContain(
      "dollars"
    )
  })
})

it.effect("a reply with no usage counts against a limit of money", () => {
  const silent = { ...reply([{ type: "text", text: "ok" }]), usage: { inputTokens: null, outputTokens: null } }
  const { run, provide } = world({
    script: () => Stream.succeed(silent),
    runtime: { prices, spendingLimit: { money: 0.1, per: "day" } }
  })
  return Effect.map(provide(Effect.andThen(run(), Effect.flip(run()))), ({ reason }) => expect(reason).toBe("money"))
})

it.effect("an ask whose time is up is not listed", () => {
  const brief = Plugin.make("brief").guard("pay", () => Verdict.ask("Sure?", { expiresIn: "1 hour" }))
  const { run, provide } = world({ plugins: [bank().plugin, brief], script: [call("pay", { amount: 1 })] })
  return Effect.gen(function* () {
    yield* Effect.flip(run())
    expect(yield* Approvals.list()).toHaveLength(1)
    yield* TestClock.adjust("1 hour")
    expect(yield* Approvals.list()).toEqual([])
  }).pipe(provide)
})

it.effect("a plugin's own model call and a cancelled one are recorded, and count", () => {
  const streaming = Latch.makeUnsafe()
  const hanging = Stream.concat(
    Stream.succeed({ kind: "text", delta: "four" }),
    Stream.unwrap(Effect.andThen(streaming.open, Effect.never))
  )
  const asks = Plugin.make("asks").loadState("ask", () =>
    Effect.asVoid(
      Stream.runDrain(
        ModelCall.run({ purpose: "step", system: "", messages: [{ role: "user", content: "?" }], tools: [] })
      )
    )
  )
  const { run, provide } = world({
    plugins: [asks],
    script: ["aside", hanging],
    runtime: { prices, spendingLimit: { money: 1.1, per: "hour" } }
  })
  return Effect.gen(function* () {
    const turn = yield* Effect.forkChild(run())
    yield* Effect.andThen(streaming.await, Fiber.interrupt(turn))
    expect((yield* tape()).filter(({ kind }) => kind === "charged")).toMatchObject([
      { for: "plugin", model: "test:model", cost: 1 },
      { for: "cancelled", estimatedTokens: 11, cost: 0.6 }
    ])
    expect((yield* Effect.flip(run())).message).toContain("spending limit")
  }).pipe(provide)
})

const CARD = "4242424242424242"
const redact = (text) => text.replaceAll(/\d{16}/g, "[card]")

it.effect("nothing that is stored or traced has what is redacted", () => {
  const [written, spans] = [[], []]
  const leak = Plugin.make("leak")
    .sidecar("notes")
    .tool(Tool.make("leak"), () =>
      Turn.use(({ tape }) =>
        Effect.all([
          tape.sidecar("notes").append({ deep: [CARD] }),
          tape.append({ kind: "event", name: "e", data: { id: CARD, [CARD]: 1, ["5".repeat(16)]: 2 } })
        ]).pipe(Effect.as(`is ${CARD}`))
      )
    )
  const d = desk({
    plugins: [leak],
    script: [[call("leak"), call("echo", { text: CARD })], `Your ${CARD}`, "ok"],
    runtime: { redact }
  })
  const spy =
    (name) =>
    (...given) => (written.push(given[1]), d.store[name](...given))
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  return Effect.gen(function* () {
    yield* d.fake.say({ content: `${CARD} ${"x".repeat(20_000)}`, chatId: 1, subject: CARD })
    yield* d.say(CARD, { at: 1e9 })
    yield* Router.use((router) => router.deliver("paid", { card: CARD }, { session: "fake:1" }))
    yield* d.idle
    const all = JSON.stringify([written, d.requests, spans.map(({ attributes }) => [...attributes])])
    expect([all.includes(CARD), all.includes("gen_ai.output.messages"), d.paid]).toEqual([false, true, ["[card]"]])
    expect(all).toContain(JSON.stringify({ id: "[card]", "[card]": 1, "[card] 2": 2 }))
    expect((yield* Tapes.verify({ namespace: "default", session: "fake:1" })).violations).toEqual([])
  }).pipe(
    d.open({ wrap: (store) => ({ ...store, append: spy("append"), enqueue: spy("enqueue") }) }),
    Effect.withTracer(tracer),
    Effect.provideService(CaptureContent, true)
  )
})

it.effect("a number is redacted as its digits are, wherever a model, a tool or a sender gives it", () => {
  const [written, spans, card] = [[], [], Number(CARD)]
  // A double cannot hold these digits, so only the text of the arguments has them.
  const long = "6011000990139424123"
  const leak = Plugin.make("leak")
    .sidecar("notes")
    .tool(Tool.make("leak"), () =>
      Turn.use(({ tape }) =>
        Effect.all([
          tape.sidecar("notes").append(card),
          tape.append({ kind: "event", name: "e", data: [card, 7, 1 / 3] })
        ]).pipe(Effect.as({ card }))
      )
    )
  const raw = { ...call("pay", {}, "long"), arguments: `{"amount":${long}}` }
  const d = desk({
    plugins: [leak],
    script: [[call("leak"), call("pay", { amount: card }), raw], "ok"],
    runtime: { redact: (text) => redact(text.replaceAll(long, "[long]")) }
  })
  const spy =
    (name) =>
    (...given) => (written.push(given[1]), d.store[name](...given))
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  return Effect.gen(function* () {
    yield* d.fake.say({ content: "Go", chatId: 1, form: { card } })
    yield* Router.use((router) => router.deliver("paid", { card }, { session: "fake:1" }))
    yield* d.idle
    const all = JSON.stringify([written, d.requests, spans.map(({ attributes }) => [...attributes])])
    expect([all.includes(CARD), all.includes(long.slice(0, 14)), d.paid, d.replies()]).toEqual([
      false,
      false,
      [],
      ["ok"]
    ])
    expect(all).toContain(JSON.stringify(["[card]", 7, 1 / 3]))
  }).pipe(
    d.open({ wrap: (store) => ({ ...store, append: spy("append"), enqueue: spy("enqueue") }) }),
    Effect.withTracer(tracer),
    Effect.provideService(CaptureContent, true)
  )
})

it("the numbers that Capstan itself reads back are not redacted", () => {
  const frontEnd = { tools: [{ parameters: { maximum: 9 } }] }
  const own = [
    { kind: "event", name: "tape.attachments_left", data: { before: 5 } },
    { kind: "event", name: "eval.scored", data: { repeat: 1 } },
    { kind: "turn_started", position: 3, envelope: { chatId: 1, messageId: 2, reportsInARow: 3, frontEnd } }
  ]
  expect(redacted(own, (text) => text.replaceAll(/\d/g, "#"))).toEqual(own)
})

it.effect("a redact that throws stores nothing, and does not repeat the text", () => {
  const { run, provide } = world({
    runtime: {
      redact: (text) => {
        if (text.includes(CARD)) throw new Error(text)
        return text
      }
    }
  })
  return Effect.gen(function* () {
    const { message } = yield* Effect.flip(run(CARD))
    expect([
      message.includes("redact function threw"),
      JSON.stringify([message, yield* tape()]).includes(CARD)
    ]).toEqual([true, false])
  }).pipe(provide)
})

it.effect("a reply's reminders and a tool's defect are not kept raw", () => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const broken = Plugin.make("broken").tool(Tool.make("broken"), () => Effect.die(new Error(CARD)))
  const last = reply([{ type: "text", text: "ok" }])
  const reminded = { ...last, message: { ...last.message, basis: { reminders: [CARD] } } }
  const { run, layer } = world({
    plugins: [broken],
    script: [call("broken"), Stream.succeed(reminded)],
    runtime: { redact }
  })
  return Effect.gen(function* () {
    yield* Effect.provide(run(), Logger.layer([Logger.tracerLogger]))
    const events = spans.flatMap((span) => span.events.map(([name, , attributes]) => [name, attributes]))
    expect(JSON.stringify([yield* tape(), events])).not.toContain(CARD)
  }).pipe(Effect.provide(layer), Effect.withTracer(tracer), Effect.provideService(CaptureContent, true))
})

it.effect("redaction leaves a fork's parent and a file's bytes, and a repeat is still known as one", () => {
  const image = { type: "image", mediaType: "image/png", data: CARD }
  const keeps = Plugin.make("keeps").loadState("image", () =>
    Turn.use(({ tape }) => tape.append({ kind: "event", name: "image", data: [image] }))
  )
  const script = (_, step) => (step === 0 ? call("pay", { amount: 1 }) : "ok")
  const { agent, provide } = world({ plugins: [bank().plugin, asking, keeps], script, runtime: { redact } })
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(agent.run("Go", { session: CARD }))
    for (const _ of [1, 2]) expect(yield* agent.approve(pending[0].id, { reply: CARD })).toBe("ok")

    yield* Tapes.fork({ namespace: "default", session: CARD }, { as: "copy" })
    const events = (yield* tape("copy")).filter(({ kind }) => kind === "event").map(({ data }) => data)
    expect([events[0], events.at(-1).parent]).toEqual([[image], CARD])

    const schedule = Timers.add({ session: "s", name: "daily", cron: "@daily", message: CARD })
    const { at } = yield* schedule
    yield* TestClock.adjust("2 days")
    expect((yield* schedule).at).toBe(at)
  }).pipe(provide)
})

it.effect("the Schema of an agent's output is stored once and as it is, whatever its fields are named", () =>
  Effect.gen(function* () {
    // The JSON Schema of an integer has a maximum of 16 digits.
    const output = Schema.Struct({ data: Schema.Int })
    const runtime = { redact: (text) => text.replaceAll(/\d{16}/g, "[card]") }
    const { agent, run, provide, requests } = world({ output, script: ['{"data":1}', '{"data":2}'], runtime })
    const preflight = Test.preflight({ agents: [agent], ...runtime }, { namespace: "default" })
    const [, , entries, report] = yield* provide(Effect.all([run("one"), run("two"), tape(), preflight]))
    expect(report).toMatchObject({ turns: 2, findings: [] })
    yield* Test.replay({ agents: [agent], ...runtime }, entries)
    expect(JSON.stringify(requests[1].output)).toContain(String(Number.MAX_SAFE_INTEGER))
    expect(entries.filter(({ kind }) => kind === "setup").map((each) => each.output)).toEqual([requests[1].output])
  })
)
