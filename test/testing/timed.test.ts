/** The simulation of timers, waits, events and children in the background. */
import { expect, it } from "@effect/vitest"
import { Clock, Effect, Layer } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Laws, Recorded, Test } from "effect-capstan/testing"
import { dueOf, dueText } from "../../src/tape/store/storeRules.ts"
import { depot, subject } from "./timed.ts"

const DAY = 86_400_000
const calls = (...names) => ({ calls: names.map((name) => ({ name })) })
const start = (background) => ({
  calls: [{ name: "agent.start", arguments: { agent: "kid", task: "Go", background } }]
})
const turn = (more) => ({ envelope: "Hello", router: "follow_up", ...more })
const scenarioOf = (...turns) => ({ version: 2, turns: turns.map(turn), restMs: 4 * DAY })
const event = { at: 99, payload: { parcel: "P1" } }
const lateResults = ({ tapes }) =>
  tapes.flatMap(({ entries }) => entries.flatMap(({ source, message }) => (source === "late" ? message.status : [])))

const later = scenarioOf({ laterMs: 3 * DAY })
const daily = { ...scenarioOf({ cron: "0 8 * * *" }), restMs: DAY }
const ships = scenarioOf({ replies: [calls("ship")] })
const repeated = scenarioOf(
  { replies: [calls("ship")], events: [event] },
  { replies: [calls("ship")], events: [event] }
)
const kept = scenarioOf({ replies: [calls("ship")] }, {})
const background = scenarioOf({ replies: [start(true)] })

it.effect.each([
  ["a later message", later, 1],
  ["a schedule", daily, 1],
  ["a child in the background", background, 3]
])("%s has each of its turns once, wherever the process dies", ([, scenario, turns]) =>
  Effect.map(Test.crashEverywhere(subject, scenario), (runs) => {
    const counts = runs.map(
      ({ tapes }) => tapes.flatMap(({ entries }) => entries.filter(({ kind }) => kind === "turn_started")).length
    )
    // A report that the parent's own turn hears needs no other.
    expect(counts.filter((count) => count !== turns && (scenario !== background || count !== 2))).toEqual([])
  })
)

/** A subject whose store changes or loses what is queued under some keys. */
const planted = (prefix, change) => ({
  ...subject,
  laws: [Laws.dueItemsFireOnce],
  store: Layer.effect(
    TapeStore,
    Effect.map(MemoryTapeStore.make, (store) => ({
      ...store,
      enqueue(tape, item) {
        const key = item.key.startsWith(prefix) ? change(item.key) : item.key
        return key ? store.enqueue(tape, { ...item, key }) : Effect.succeed({ status: "accepted" })
      }
    }))
  )
})
let serial = 0
const sooner = (key) => key.replace(dueText(dueOf(key)), dueText(Math.floor(dueOf(key) / 2)))
const lost = () => undefined

it.effect.each([
  ["fired early", scenarioOf(...later.turns, { laterMs: 2 * DAY }), "due:", sooner],
  ["never fired", later, "message:", lost],
  ["never fired", daily, "message:", lost],
  ["ended early", scenarioOf(...ships.turns, { laterMs: 2 * DAY }), "due:", sooner],
  ["still waits", kept, "due:", lost],
  ["ended two waits", repeated, "event:", (key) => key + serial++],
  ["came 0 times", background, "message:report", lost]
])("the law finds a planted bug: %j", ([why, scenario, prefix, change]) =>
  Effect.map(Effect.flip(Test.simulate(planted(prefix, change), scenario)), ({ message }) =>
    expect(message).toContain(why)
  )
)

it.effect.each([
  ["fired more than once", later],
  ["came 2 times", background]
])("the law finds what is on a tape twice: %j", ([why, scenario]) =>
  Effect.gen(function* () {
    const run = yield* Test.simulate(subject, scenario)
    const tapes = run.tapes.map((tape) => ({ ...tape, entries: [...tape.entries, ...tape.entries] }))
    expect(yield* Laws.dueItemsFireOnce.check({ ...run, tapes })).toContain(why)
  })
)

it.effect(
  "a check reaches timers, events, kept calls and reports by itself",
  () => {
    const has = (name, is) => Test.sometimes(name, ({ tapes }) => tapes.some(({ entries }) => entries.some(is)))
    const cases = [
      Test.sometimes("a later message", ({ scenario }) => scenario.turns.some(({ laterMs }) => laterMs > 0)),
      has("a firing", ({ key }) => key?.includes("@")),
      has("an event", ({ reply }) => reply?.includes("parcel")),
      has("a timeout", ({ by }) => by === "timeout"),
      has("a late result", ({ source }) => source === "late"),
      has("a report", ({ key }) => key?.includes("report-"))
    ]
    return Test.check({ ...subject, laws: [...Laws.all, ...cases] }, { runs: 16, seed: 22 })
  },
  60_000
)

it.effect("a subject that never waits gets timers only if the check asks", () =>
  Effect.gen(function* () {
    const laws = [Test.sometimes("a timer", ({ timers }) => timers.length > 0)]
    const options = { runs: 3, seed: 1 }
    expect((yield* Effect.flip(Test.check({ laws }, options))).law).toBe("a timer")
    yield* Test.check({ laws }, { ...options, timers: true })
  })
)

it.effect("a call that is denied after its wait breaks no law, and was not approved", () => {
  const late = Plugin.make("late").guard("late", () =>
    Effect.map(Clock.currentTimeMillis, (now) => (now > DAY ? Verdict.deny("Too late.") : Verdict.allow))
  )
  return Effect.gen(function* () {
    expect((yield* Test.simulate({ plugins: [depot, late] }, ships)).calls).toMatchObject([{ status: "denied" }])
    expect((yield* Test.simulate(subject, repeated)).calls.filter(({ approved }) => approved)).toEqual([])
  })
})

it.effect("a kept call whose child has had one of two events leaves a lawful tape", () => {
  const first = {
    replies: [start(false)],
    children: { kid: [calls("ship", "ship")] },
    events: [{ ...event, at: 0, name: "shipped" }]
  }
  return Effect.map(Test.simulate(subject, scenarioOf(first, {})), (run) => expect(lateResults(run)).toEqual(["ok"]))
})

it.effect("a turn on a fork leaves its session's kept call to that session", () =>
  Effect.map(
    Test.simulate(subject, scenarioOf(...kept.turns, {}, { router: "process", during: 1 })),
    ({ tapes: [home, fork] }) =>
      expect([lateResults({ tapes: [home] }), lateResults({ tapes: [fork] })]).toEqual([["error"], ["cancelled"]])
  )
)

it.effect("two kept calls go on, though the resume of one is taken by the other", () => {
  const naps = { envelope: "Hello", replies: [calls("nap")] }
  // The third turn ends just as the second nap's time is up.
  const busy = {
    envelope: "Hello",
    replies: [{ calls: [{ name: "remind", arguments: { how: "once" } }] }],
    laterMs: 3,
    during: 0
  }
  const turns = [naps, { ...naps, router: "steer", during: 0 }, busy]
  return Effect.map(Test.simulate(subject, { version: 2, turns, interleaving: { seed: 1, choices: 15 } }), (run) =>
    expect(run.tapes[0].entries.filter(({ continues }) => continues)).toHaveLength(2)
  )
})

it.effect("no failed write leaves a wait that never ends", () =>
  Effect.gen(function* () {
    const { writes } = yield* Test.simulate(subject, kept)
    for (let at = 0; at < writes; at++)
      yield* Test.simulate(subject, { ...kept, faults: [{ kind: "store", at, reason: "io" }] })
  })
)

it.effect("a handler in a router's turn stops when its process dies", () => {
  const ended = []
  const slow = Plugin.make("slow").tool(Tool.make("slow"), () => Effect.map(Effect.sleep(50), () => ended.push(1)))
  const other = { envelope: { content: "Hello", chatId: 2 }, during: 2, replies: [{ stall: 5, text: "Hi." }] }
  const first = { replies: [calls("slow")] }
  return Effect.map(
    Test.simulate(
      { plugins: [slow] },
      scenarioOf(first, { ...other, faults: [{ kind: "crash", at: 4, when: "before" }] })
    ),
    (run) => expect([run.calls.map(({ status }) => status), ended]).toEqual([["unknown"], []])
  )
})

it.effect("under Test.layer, a router passes three days at once", () => {
  const agents = [Agent.make({ name: "clerk", plugins: [depot] })]
  return Effect.gen(function* () {
    const [router, { outbounds }] = [yield* Router, yield* Recorded]
    yield* router.submit("Ship it.", { session: "a" })
    yield* router.submit("Remind me.", { session: "b", at: 2 * DAY })
    yield* Effect.sleep(3 * DAY + 1)
    expect(outbounds.slice(1).map(({ content }) => content)).toEqual(["Reminded.", "It never came."])
  }).pipe(
    Effect.provide(
      Layer.provideMerge(Router.layer(), Test.layer({ agents, script: [calls("ship"), "Reminded.", "It never came."] }))
    )
  )
})
