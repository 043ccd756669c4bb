/** Calls that wait for a time or an event. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { listWaiting, Router, Timers } from "effect-capstan/channel"
import { AbortTurn, StoreError } from "effect-capstan/core"
import { Tapes, TapeStore } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { entryRenderer } from "../../src/cli/render/entry.ts"
import { call, dyingAfter } from "../harness.ts"
import { desk, here } from "./desk.ts"
import { pass, script, settle, shipping } from "./shipping.ts"

const DAY = 86_400_000
const deliver = (parcel, more = {}) =>
  Effect.tap(
    Router.use((router) => router.deliver("shipped", { parcel }, { ...here, ...more })),
    settle
  )

const depot = ({ plugins = [], ...options } = {}) => {
  const { plugin, ...seen } = shipping()
  const kid = Agent.make({ name: "kid", plugins: [plugin] })
  const d = desk({ plugins: [plugin, Plugin.make("team").agent(kid), ...plugins], script, ...options })
  const say = (content, options) => Effect.andThen(d.say(content, options), d.idle)
  /** The tape keeps its laws, and replays. */
  const sound = Effect.gen(function* () {
    expect(yield* Tapes.verify({ namespace: "default", ...here })).toMatchObject({ violations: [] })
    yield* Test.replay({ agents: [Agent.make({ name: "a", plugins: d.plugins })] }, yield* d.read(), here)
  }).pipe(Effect.provideService(TapeStore, d.store))
  return { ...d, ...seen, say, sound, last: () => d.replies().at(-1) }
}

it.effect("a call waits for its event through a restart, and starts its work once", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* d.open()(
      Effect.gen(function* () {
        yield* d.say("ship")
        expect(d.fake.sent).toMatchObject([{ status: "waiting", pending: [] }])
        expect(yield* listWaiting()).toMatchObject([{ kind: "event", id: "shipped", ...here, until: 3 * DAY }])
        expect(yield* Approvals.list()).toEqual([])
      })
    )
    yield* d.open()(
      Effect.gen(function* () {
        expect((yield* Effect.flip(deliver(7))).message).toContain("does not fit")
        // A rule that a JSON Schema cannot hold.
        yield* deliver("X")
        expect(yield* listWaiting()).toMatchObject([{ kind: "event", until: 3 * DAY }])
        expect([(yield* deliver("P1")).status, (yield* deliver("P1")).status]).toEqual(["delivered", "duplicate"])
        yield* pass(9 * DAY)
        expect(yield* listWaiting()).toEqual([])
      })
    )
    expect([d.last(), d.replies().length, d.ordered.length]).toEqual(["re: parcel P1", 3, 1])
    expect(yield* d.store.inboxes()).toEqual([])
    yield* d.sound
  })
})

it.effect("an early event is kept for one call, and a call with no event times out", () => {
  const d = depot()
  return Effect.gen(function* () {
    expect((yield* deliver("P1")).status).toBe("kept")
    yield* d.say("ship")
    expect(d.replies()).toEqual(["re: parcel P1"])
    yield* d.say("ship")
    yield* deliver("P1")
    yield* pass(3 * DAY - 1)
    expect(d.fake.sent.at(-1).status).toBe("waiting")
    yield* pass(1)
    expect(d.last()).toBe('re: The event "shipped" did not come in time.')
    yield* d.sound
  }).pipe(d.open())
})

it.effect("an event is not left lying by a process that died just after it had stored the event", () => {
  const d = depot()
  const wrap = (store) => ({
    ...store,
    enqueue: (id, item) => (item.key.startsWith("resume:") ? Effect.die("killed") : store.enqueue(id, item))
  })
  return Effect.gen(function* () {
    yield* d.open()(d.say("ship"))
    yield* d.open({ wrap })(Effect.exit(deliver("P1")))
    expect(d.fake.sent.at(-1).status).toBe("waiting")
    yield* d.open()(Effect.andThen(settle, d.idle))
    expect(d.last()).toBe("re: parcel P1")
  })
})

it.effect("a kept call does not go on in a process that objects to the turn which made it", () => {
  const d = depot()
  const objection = ({ sandbox }) => (sandbox ? "It needs a sandbox." : undefined)
  return Effect.gen(function* () {
    yield* d.open({ stamp: { sandbox: "box" } })(d.say("ship"))
    yield* d.open({ objection })(Effect.andThen(d.say("hello"), deliver("P1")))
    expect([d.last(), d.ids.length]).toEqual(["re: hello", 1])
    yield* d.open()(Effect.andThen(settle, d.idle))
    expect(d.last()).toMatch(/parcel P1$/)
  })
})

it.effect("a sleep ends although another call has failed its turn", () => {
  const abort = Effect.andThen(settle, Effect.die(new AbortTurn({ message: "No." })))
  const d = depot({
    plugins: [Plugin.make("p").tool(Tool.make("abort"), () => abort)],
    script: (request) => (request.messages.length === 1 ? [call("blink", {}, "a"), call("abort", {}, "b")] : "woken")
  })
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("go"), pass(1))
    expect([d.replies(), yield* listWaiting()]).toEqual([["The turn failed. No.", "woken"], []])
  }).pipe(d.open())
})

it.effect("a sleep that is kept from a turn whose process died ends all the same", () => {
  const d = depot()
  const dying = (store) => ({
    ...dyingAfter(({ kind }) => kind === "approval_requested")(store),
    enqueue: () => Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
  })
  return Effect.gen(function* () {
    yield* d.open({ wrap: dying })(Effect.flip(Capstan.processInbound({ content: "blink", ...here })))
    yield* d.open()(Effect.andThen(d.say("hello"), pass(1)))
    expect((yield* d.read()).findLast(({ message }) => message?.role === "tool").message.content).toBe("blinked")
  })
})

it.effect("the end of a sleep cannot be removed as a timer", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* d.say("nap")
    const [{ id }] = yield* listWaiting()
    expect(yield* Timers.remove(id, here)).toBe(false)
    yield* Effect.andThen(pass(DAY), pass(2 * DAY))
    expect(d.last()).toBe("re: rested")
  }).pipe(d.open())
})

it.effect("tape show does not call the end of a wait an approval or a denial", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* Effect.all([d.say("ship"), deliver("P1"), d.say("nap"), pass(DAY)])
    const shown = (yield* d.read()).map(entryRenderer()).join("")
    expect(shown).toMatch(/the event came: {"parcel":"P1"}.*the time is up/s)
    expect(shown).not.toMatch(/approv|denied/)
  }).pipe(d.open())
})

it.effect("a handler sleeps twice, each time from when it first came to that wait", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* d.say("nap")
    yield* pass(DAY)
    expect(yield* listWaiting()).toMatchObject([{ kind: "time", until: 3 * DAY }])
    yield* pass(2 * DAY)
    expect(d.last()).toBe("re: rested")
    yield* d.sound
  }).pipe(d.open())
})

it.effect.each(["ship", "fg ship"])("%s outlasts other messages, and goes on as its own caller", (message) => {
  const callers = []
  const note = Plugin.make("note").guard("note", () =>
    Turn.useSync(({ caller }) => (callers.push(caller), Verdict.allow))
  )
  const d = depot({ plugins: [note] })
  return Effect.gen(function* () {
    yield* d.say(message, { caller: "ada" })
    yield* d.say("any news?", { caller: "bob" })
    yield* Capstan.compact(here).pipe(Effect.ignore)
    yield* d.say("and now?", { caller: "bob" })
    expect(d.fake.sent.at(-1)).toMatchObject({ status: "done", content: "re: and now?" })
    expect(yield* listWaiting()).toMatchObject([{ kind: "event", ...here }])
    yield* deliver("P1")
    expect(d.last()).toMatch(/re: parcel P1$/)
    expect([new Set(callers), new Set(d.ids).size, d.ordered.length]).toEqual([new Set(["ada"]), 1, 1])
    expect(yield* listWaiting()).toEqual([])
    yield* d.sound
  }).pipe(d.open())
})

it.effect("a cancel ends a kept call, and the model is told", () => {
  const d = depot()
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("ship"), d.say("hello"))
    expect(yield* Router.use((router) => router.cancel(here))).toBe(true)
    yield* Effect.andThen(pass(9 * DAY), d.say("so?"))
    expect(JSON.stringify(d.requests.at(-1).messages.at(-2))).toContain("cancelled while it waited")
    expect([d.replies().length, yield* listWaiting()]).toEqual([3, []])
    yield* d.sound
  }).pipe(d.open())
})

it.effect("a timer's turn leaves an approval waiting, which a person's message cancels", () => {
  const d = depot()
  return Effect.gen(function* () {
    for (const at of [DAY, 3 * DAY]) yield* d.say("tick", { at })
    yield* Effect.andThen(d.say("pay"), pass(DAY))
    const [{ id }] = yield* Approvals.list()
    expect(d.last()).toBe("re: tick")
    yield* Effect.andThen(
      Router.use((router) => router.answer(id, { approved: true })),
      d.idle
    )
    expect([d.paid, d.last()]).toEqual([[1], "re: paid 1"])

    yield* Effect.all([d.say("pay"), pass(2 * DAY), d.say("never mind")])
    expect([d.paid, yield* Approvals.list()]).toEqual([[1], []])
    yield* d.sound
  }).pipe(d.open())
})

it.effect("the end of a wait approves nothing, and no person can answer one", () => {
  let asks = false
  const d = depot({ plugins: [Plugin.make("late").guard("late", () => (asks ? Verdict.ask("Sure?") : Verdict.allow))] })
  return Effect.gen(function* () {
    yield* d.say("ship")
    const { id } = (yield* d.read()).find(({ kind }) => kind === "approval_requested")
    expect((yield* Effect.flip(Approvals.answer(id, { approved: true }))).message).toContain("takes no answer")
    asks = true
    yield* deliver("P1")
    const [ask] = yield* Approvals.list()
    yield* Effect.andThen(
      Router.use((router) => router.answer(ask.id, { approved: true })),
      d.idle
    )
    expect(d.last()).toBe("re: parcel P1")
  }).pipe(d.open())
})

it.effect("with no router, code delivers and resumes, and under Test.layer days pass at once", () => {
  const agent = Agent.make({ name: "a", plugins: [shipping().plugin] })
  const where = { session: "s" }
  return Effect.gen(function* () {
    expect(yield* Effect.flip(agent.run("ship", where))).toMatchObject({ _tag: "Waiting", pending: [] })
    expect((yield* Capstan.deliver("shipped", { parcel: "P1" }, where)).output).toBe("done")
    yield* Effect.flip(agent.run("ship", where))
    yield* Effect.flip(agent.resume(where))
    yield* Effect.sleep("3 days")
    expect(yield* agent.resume(where)).toBe("done")
    expect((yield* Effect.flip(agent.run("careless"))).message).toContain("Annotate it with Tool.Idempotent")
  }).pipe(
    Effect.provide(
      Test.layer({
        agents: [agent],
        script: ["ship", "done", "ship", "done", "careless"].map((each) =>
          each === "done" ? each : { calls: [{ name: each }] }
        )
      })
    )
  )
})

it.effect("an ask can outlast messages, and expire", () => {
  const lasting = Plugin.make("lasting").guard("lasting", () =>
    Verdict.ask("Really?", { expiresIn: "1 day", outlastsMessages: true })
  )
  const d = depot({ plugins: [lasting] })
  const approve = (id) =>
    Effect.andThen(
      Router.use((router) => router.answer(id, { approved: true })),
      d.idle
    )
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("pay"), d.say("any news?"))
    const [first] = yield* Approvals.list()
    yield* approve(first.id)
    expect([first.until, d.paid, d.last()]).toEqual([DAY, [1], "re: paid 1"])

    yield* d.say("pay")
    const [second] = yield* Approvals.list()
    yield* pass(DAY)
    expect([d.paid, d.last()]).toEqual([[1], expect.stringContaining("Nobody approved this in time")])
    expect((yield* Effect.flip(approve(second.id))).message).toContain("no answer came in time")
    yield* d.sound
  }).pipe(d.open())
})
