/** Accepted messages are answered once a fault has passed, and the router tells the truth meanwhile. */
import { expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Metric, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Admission, Router } from "effect-capstan/channel"
import { ProviderError, StoreError } from "effect-capstan/core"
import { desk, fates, here } from "./desk.ts"

const pass = (seconds) => Effect.repeat(TestClock.adjust("1 second"), { times: seconds - 1 })
const range = (length) => Array.from({ length }, (_, index) => index)
const problems = Router.use((router) => Effect.map(router.health, (health) => health.problems))

/** A desk whose provider is down until it is told otherwise. Each call takes a second. */
const outage = (options = {}, failure = { reason: "server" }) => {
  const provider = { isDown: true, open: 0, times: [], peaks: [] }
  const calling = (request) =>
    Effect.gen(function* () {
      provider.times.push(yield* Clock.currentTimeMillis)
      provider.peaks.push(++provider.open)
      yield* Effect.sleep("1 second")
      provider.open--
      if (provider.isDown) return yield* new ProviderError({ message: "Down", ...failure })
      return plain.model.service.stream(request)
    })
  const plain = desk()
  const script = (request) => Stream.unwrap(calling(request))
  return { provider, ...desk({ script, agent: { retry: { attempts: 1 } }, retryFor: "1 hour", ...options }) }
}

it.effect("a queue waits out an outage, in order, and each message has one reply", () => {
  const d = outage()
  return Effect.gen(function* () {
    const router = yield* Router
    const first = yield* Effect.forkChild(
      Stream.runHead(Stream.filter(yield* router.watch(here), (each) => each.event?.kind === "error"))
    )
    for (const text of ["a", "b", "c"]) yield* d.say(text)
    yield* pass(100)
    expect((yield* Fiber.join(first)).value.event).toMatchObject({ retrying: true, error: { reason: "server" } })
    expect(d.replies()).toEqual([])
    expect(d.provider.times.length).toBeLessThan(8)
    expect(yield* router.snapshot(here)).toMatchObject({
      pendingCount: 2,
      problem: { message: "Down" },
      retryAt: expect.any(Number)
    })
    expect(yield* router.health).toEqual({
      problems: ["provider", "stalled"],
      unanswered: 3,
      oldestMs: 100_000,
      stalled: 1
    })
    const gauges = Object.fromEntries((yield* Metric.snapshot).map(({ id, state }) => [id, state.value]))
    expect(gauges).toMatchObject({ capstan_unanswered_messages: 3, capstan_oldest_message_age_seconds: 100 })

    d.provider.isDown = false
    yield* pass(70)
    expect(d.replies()).toEqual(["re: a", "re: b", "re: c"])
    expect(fates(yield* d.read())).toEqual(["message done", "message done", "message done"])
    expect(yield* d.store.inboxes()).toEqual([])
    expect(yield* router.health).toEqual({ problems: [], unanswered: 0, oldestMs: 0, stalled: 0 })
  }).pipe(d.open(), Effect.scoped)
})

it.effect("the wait and its end outlast a restart, and then the failure is sent once", () => {
  const d = outage({ retryFor: "5 minutes" }, { reason: "rate-limit", retryAfterMs: 200_000 })
  return Effect.gen(function* () {
    yield* d.open()(Effect.andThen(d.say("a"), pass(10)))
    yield* d.open()(pass(400))
    expect(d.provider.times).toEqual([0, 201_000, 301_000])
    expect(d.fake.sent).toMatchObject([{ status: "failed", content: expect.stringMatching(/^The turn failed. Down/) }])
    expect(yield* d.store.inboxes()).toEqual([])
  })
})

it.effect.each([
  ["with no retryFor", { retryFor: undefined }, "server"],
  ["when waiting cannot help", {}, "authentication"]
])("a failed turn is not tried again %s", ([, options, reason]) => {
  const d = outage(options, { reason })
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("a"), pass(30))
    expect([d.provider.times, fates(yield* d.read()), yield* problems]).toEqual([[0], ["message failed"], ["provider"]])
  }).pipe(d.open())
})

it.effect("a cancel ends the wait, and the next message goes on", () => {
  const d = outage()
  return Effect.gen(function* () {
    yield* Effect.all([d.say("a"), d.say("b"), pass(2)])
    d.provider.isDown = false
    expect(yield* Router.use((router) => router.cancel(here))).toBe(true)
    yield* pass(2)
    expect(d.replies()).toEqual(["re: b"])
    expect(fates(yield* d.read())).toEqual(["message cancelled", "cancel done", "message done"])
    expect(yield* d.store.inboxes()).toEqual([])
  }).pipe(d.open())
})

it.effect("a turn on a fork is tried again too, and an outage spends no time budget", () => {
  const d = outage({ agent: { retry: { attempts: 1 }, budget: { time: "3 seconds" } } })
  return Effect.gen(function* () {
    yield* Effect.all([d.say("a"), d.say("aside", { admission: Admission.process }), pass(200)])
    d.provider.isDown = false
    yield* pass(70)
    expect(d.replies().sort((a, b) => (a < b ? -1 : 1))).toEqual(["re: a", "re: aside"])
    expect(yield* d.store.inboxes()).toEqual([])
  }).pipe(d.open())
})

it.effect("recovery begins with two calls at a time, and widens", () => {
  const d = outage()
  return Effect.gen(function* () {
    for (const session of range(100)) yield* d.say("a", { session: `s${session}` })
    yield* pass(20)
    d.provider.isDown = false
    const peaks = d.provider.peaks.splice(100)
    yield* pass(60)
    expect(Math.max(...peaks)).toBe(2)
    expect(Math.max(...d.provider.peaks.slice(100))).toBeGreaterThan(8)
    expect(d.replies()).toHaveLength(100)
  }).pipe(d.open())
})

const filling = (reason) => {
  const disk = { isFull: false }
  const unlessFull =
    (write) =>
    (...given) =>
      Effect.suspend(() =>
        disk.isFull ? Effect.fail(new StoreError({ reason, message: "No room" })) : write(...given)
      )
  return { disk, wrap: (store) => ({ ...store, append: unlessFull(store.append), enqueue: unlessFull(store.enqueue) }) }
}

it.effect.each(["full", "io"])("work waits for a store that fails as %s for ten minutes", (reason) => {
  const [d, { disk, wrap }] = [desk({ retryFor: "1 minute" }), filling(reason)]
  return Effect.gen(function* () {
    const router = yield* Router
    yield* Effect.all([d.hold(), d.say("b")])
    disk.isFull = true
    yield* Effect.andThen(d.release, pass(600))
    expect(yield* problems).toEqual(["store", "stalled"])
    expect((yield* router.snapshot(here)).problem.message).toBe("No room")
    disk.isFull = false
    yield* pass(70)
    expect(d.fake.sent.map(({ status }) => status)).toEqual(["done", "done"])
    expect(yield* problems).toEqual([])
  }).pipe(d.open({ wrap }))
})

it.effect("drain does not call it finished when the store has stopped the work", () => {
  const [d, { disk, wrap }] = [desk(), filling("full")]
  return Effect.gen(function* () {
    yield* d.hold()
    disk.isFull = true
    yield* Effect.andThen(d.release, pass(300))
    expect(yield* problems).toContain("stalled")
    expect(yield* Router.use((router) => router.drain("1 second"))).toBe(false)
  }).pipe(d.open({ wrap }))
})

it.effect("a turn that writes nothing for ten minutes is stalled", () => {
  const d = desk({ script: () => Stream.never, agent: { retry: { attempts: 1 } } })
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("a"), TestClock.adjust("9 minutes"))
    expect(yield* problems).toEqual([])
    yield* TestClock.adjust("2 minutes")
    expect(yield* problems).toEqual(["stalled"])
  }).pipe(d.open())
})

it.effect("a reply is sent again when its channel fails for a temporary reason", () => {
  const sent = []
  const send = ({ content }) =>
    sent.push(content) === 1 ? Effect.fail({ kind: "temporary", message: "Later" }) : Effect.void
  const d = desk({ retryFor: "1 hour", parts: { send } })
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("a"), pass(10))
    expect([sent, d.requests.length, fates(yield* d.read())]).toEqual([["re: a", "re: a"], 1, ["message done"]])
  }).pipe(d.open())
})

it.effect("all who wait count as stalled, and their last tries are no stampede either", () => {
  const d = outage({ retryFor: "2 minutes" })
  return Effect.gen(function* () {
    for (const session of range(300)) yield* d.say("a", { session: `s${session}` })
    yield* pass(100)
    expect((yield* Router.use((router) => router.health)).stalled).toBeGreaterThanOrEqual(298)
    yield* pass(330)
    expect(Math.max(...d.provider.peaks.slice(300))).toBe(2)
    expect(d.fake.sent.map(({ status }) => status)).toEqual(Array(300).fill("failed"))
  }).pipe(d.open())
})

it.effect("the provider counts as failing from its first failed call", () => {
  const d = outage({ agent: {} })
  return d.open()(
    Effect.map(Effect.all([d.say("a"), pass(1), problems]), ([, , said]) => expect(said).toEqual(["provider"]))
  )
})

it.effect("a fork's reply is not sent again because its exchange could not be stored", () => {
  const { disk, wrap } = filling("full")
  const sent = []
  const d = desk({
    retryFor: "1 hour",
    parts: { send: ({ content }) => void (disk.isFull = sent.push(content) === 1) }
  })
  return Effect.gen(function* () {
    yield* Effect.all([d.hold(), d.say("side", { admission: Admission.process }), pass(20)])
    disk.isFull = false
    yield* Effect.all([pass(10), d.release, pass(10)])
    expect(sent).toEqual(["re: side", "re: held"])
  }).pipe(d.open({ wrap }))
})
