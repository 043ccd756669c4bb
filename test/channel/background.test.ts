/** Children in the background, and reports. */
import { expect, it } from "@effect/vitest"
import { Effect, Latch } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { listWaiting, backgroundReporter, Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import { Tapes } from "effect-capstan/tape"
import { costOf } from "../../src/cli/chat/cost.ts"
import { gaugesOf } from "../../src/cli/chat/gauges.ts"
import { call, world } from "../harness.ts"
import { desk, here } from "./desk.ts"
import { pass, script, settle } from "./shipping.ts"

const family = ({ plugins = [], ...options } = {}) => {
  const [gate, runs] = [Latch.makeUnsafe(), []]
  const Dig = Tool.make("dig").annotate(Tool.Idempotent, true)
  const digging = Plugin.make("digging").tool(Dig, () =>
    Turn.use(({ parent, caller }) => (runs.push([parent.session, caller]), Effect.as(gate.await, "gold")))
  )
  const kid = Agent.make({ name: "kid", system: "kid", plugins: [digging, "bank"] })
  const play = (request) => {
    const said = textOf(request.messages.at(-1).content)
    if (request.system === "kid" && textOf(request.messages[0].content) === "forever")
      return call("echo", { text: `${request.messages.length}` })
    return said === "dig" ? call("dig") : said.includes("in the background") ? "started" : script(request)
  }
  const d = desk({
    plugins: [Plugin.make("team").agent(kid, { background: true }), ...plugins],
    script: play,
    ...options
  })
  return {
    ...d,
    runs,
    dug: Effect.andThen(gate.open, settle),
    say: (...given) => Effect.andThen(d.say(...given), settle)
  }
}

it.effect("the session goes on while a child works, and a new turn has its answer", () => {
  const d = family()
  return Effect.gen(function* () {
    yield* d.open()(
      Effect.gen(function* () {
        yield* Effect.andThen(d.say("bg dig", { caller: "ada" }), d.say("hello"))
        expect(yield* listWaiting()).toMatchObject([{ kind: "child", ...here, description: "kid: dig" }])
      })
    )
    yield* d.open()(
      Effect.gen(function* () {
        yield* Effect.andThen(d.dug, d.idle)
        for (const { session } of yield* Tapes.list("default"))
          expect((yield* Tapes.verify({ namespace: "default", session })).violations).toEqual([])
      })
    )
    expect(d.replies()).toEqual(["started", "re: hello", expect.stringMatching(/^re: re: /)])
    expect([d.runs[0], yield* d.store.inboxes()]).toEqual([[here.session, "ada"], []])
  })
})

it.effect("a running turn hears the answer before its next step", () => {
  const d = family()
  return Effect.gen(function* () {
    yield* Effect.all([d.say("bg dig"), d.hold(), d.dug, d.release, d.idle])
    expect(d.replies()).toEqual(["started", "re: re: gold"])
  }).pipe(d.open())
})

it.effect("a child's approval goes to its parent's chat, and its answer to its parent", () => {
  const d = family()
  return Effect.gen(function* () {
    yield* d.say("bg pay")
    const [{ id }] = d.fake.sent.find(({ status }) => status === "waiting").pending
    yield* Effect.andThen(
      Router.use((router) => router.answer(id, { approved: true })),
      settle
    )
    expect([d.paid, d.replies().length, d.replies().at(-1)]).toEqual([[1], 3, "re: re: paid 1"])
  }).pipe(d.open())
})

it.effect("a child that code approves, past the router, is reported once", () => {
  const d = family()
  return Effect.gen(function* () {
    yield* d.say("bg pay")
    const [{ id, session }] = yield* Approvals.list()
    yield* Effect.all([Capstan.approve(id), Capstan.resume({ session }), settle])
    expect([d.replies().slice(2), yield* d.store.inboxes()]).toEqual([["re: re: paid 1"], []])
  }).pipe(d.open())
})

it.effect.each(["bg dig", "bg pay"])("a cancel reaches the child of %s", (message) => {
  const d = family()
  return Effect.gen(function* () {
    yield* d.say(message)
    expect(yield* Router.use((router) => router.cancel(here))).toBe(true)
    yield* d.dug
    expect([
      yield* listWaiting(),
      yield* Approvals.list(),
      d.fake.sent.filter(({ status }) => status === "done").length
    ]).toEqual([[], [], 1])
  }).pipe(d.open())
})

it.effect(
  "children that wait count towards the limit, are in their parent's list, and are cancelled with no search",
  () => {
    const d = family()
    const searches = []
    const wrap = (store) => ({ ...store, asking: undefined, list: (name) => (searches.push(name), store.list(name)) })
    return Effect.gen(function* () {
      for (let count = 0; count < 9; count++) yield* Effect.andThen(d.say("bg pay"), d.idle)
      expect(JSON.stringify(d.requests.at(-1).messages.at(-1))).toContain("may have 8 children")
      expect(yield* listWaiting(here)).toMatchObject(Array(8).fill({ kind: "approval" }))
      yield* Effect.andThen(
        Router.use((router) => router.cancel(here)),
        settle
      )
      expect(searches).not.toContain("default")
      expect([yield* Approvals.list(), yield* d.store.inboxes()]).toEqual([[], []])
    }).pipe(d.open({ wrap }))
  }
)

it.effect("the parent's rights, guards and budget hold", () => {
  const guard = Plugin.make("no").guard("no", ({ task }) => (task === "steal" ? Verdict.deny("No.") : Verdict.allow), {
    on: ["child"]
  })
  const d = family({ plugins: [guard], agent: { rights: ["echo"], budget: { steps: 11 } } })
  return Effect.gen(function* () {
    yield* d.say("bg steal")
    expect(d.replies().at(-1)).toContain("Denied by the guard")
    yield* Effect.andThen(d.say("bg dig"), d.idle)
    expect([d.runs, d.replies().at(-1)]).toEqual([[], expect.stringContaining('no right to the tool "dig"')])
    d.requests.length = 0
    yield* Effect.andThen(d.say("bg forever"), d.idle)
    expect(d.requests.filter(({ system }) => system === "kid")).toHaveLength(5)
    expect(d.replies().at(-1)).toContain("did not finish within 5 steps")
  }).pipe(d.open())
})

const prices = { "test:model": { input: 1e5, output: 0 } }

it.effect.each([
  ["its parent's budget", { agent: { budget: { money: 9 } }, runtime: { prices } }, "within a cost of 4"],
  ["the spending limit", { runtime: { prices, spendingLimit: { money: 6, per: "day" } } }, "spending limit"]
])("what a child spends counts against %s", ([, options, message]) => {
  const d = family(options)
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("bg forever"), d.idle)
    const { session } = (yield* d.read()).find(({ kind }) => kind === "child_started")
    expect((yield* d.read(session)).at(-1).error.message).toContain(message)
    expect(d.requests.filter(({ system }) => system === "kid").length).toBeLessThanOrEqual(5)
  }).pipe(d.open())
})

it.effect("the chat's footer and /cost have what a child has spent, while its parent's tape stands still", () => {
  const gates = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const entered = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  const id = { namespace: "default", ...here }
  let digs = 0
  const digging = Plugin.make("digging").tool(Tool.make("dig"), () =>
    Effect.andThen(entered[digs].open, gates[digs++].await)
  )
  const kid = Agent.make({ name: "kid", system: "kid", plugins: [digging] })
  const d = desk({
    plugins: [Plugin.make("team").agent(kid, { background: true })],
    script: (request) => (request.system === "kid" ? call("dig") : script(request)),
    runtime: { prices }
  })
  return Effect.gen(function* () {
    const read = gaugesOf(id, { id: "test:model" }, 1000)
    yield* Effect.all([d.say("bg dig"), entered[0].await])
    yield* Effect.repeat(Effect.andThen(Effect.yieldNow, d.read()), { until: (all) => all.at(-1).kind === "handled" })
    expect((yield* read).cost).toBe(3)
    yield* Effect.andThen(gates[0].open, entered[1].await)
    expect([(yield* read).cost, (yield* costOf(id)).text]).toEqual([4, "In all: $4.00."])
    yield* Effect.andThen(
      Router.use((router) => router.quit(here)),
      d.idle
    )
  }).pipe(d.open())
})

it.effect("with no router, the call waits for the child", () => {
  const team = Plugin.make("team").agent(Agent.make({ name: "kid" }), { background: true })
  const { run, provide } = world({ plugins: [team], script })
  return Effect.map(provide(run("bg hello")), (answer) => expect(answer).toBe("re: re: hello"))
})

it.effect("with no router, a report is heard in the running turn or the next", () => {
  let tell
  const plugin = Plugin.make("p").tool(Tool.make("ship"), () =>
    Effect.flatMap(backgroundReporter, (given) => (tell = given)("now"))
  )
  const { run, provide } = world({ plugins: [plugin], script })
  return Effect.gen(function* () {
    expect(yield* run("ship")).toBe("re: now")
    yield* tell("later")
    expect(yield* run("hello")).toBe("re: later")
  }).pipe(provide)
})

it.effect("a report waits behind an answer that needs approval, and does not cancel it", () => {
  let tell
  const plugin = Plugin.make("p")
    .tool(Tool.make("ship"), () => Effect.map(backgroundReporter, (given) => ((tell = given), "shipped")))
    .guard("review", ({ text }) => (text === "re: shipped" ? Verdict.ask("Send it?") : Verdict.allow), {
      on: ["finish"]
    })
  const d = desk({ plugins: [plugin], script })
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("ship"), d.idle)
    yield* Effect.andThen(tell("news"), pass("1 minute"))
    const [{ id }] = yield* Approvals.list()
    yield* Effect.andThen(
      Router.use((router) => router.answer(id, { approved: true })),
      pass("1 minute")
    )
    expect([d.replies().slice(1), yield* listWaiting()]).toEqual([["re: shipped", "re: news"], []])
  }).pipe(d.open())
})

it.effect("reports cannot start turns for ever", () => {
  const again = Plugin.make("again").saveState("again", () =>
    Effect.flatMap(backgroundReporter, (tell) => tell("more"))
  )
  const d = desk({ plugins: [again] })
  return Effect.map(Effect.andThen(d.say("go"), d.idle), () => expect(d.replies()).toHaveLength(26)).pipe(d.open())
})
