/** Messages for later, and schedules. */
import { expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { TestClock } from "effect/testing"
import { Plugin, Turn } from "effect-capstan"
import { Admission, Router, Timers } from "effect-capstan/channel"
import { StoreError } from "effect-capstan/core"
import { TapeStore } from "effect-capstan/tape"
import { desk, fates, here } from "./desk.ts"

const settle = Effect.repeat(Effect.yieldNow, { times: 300 })
const pass = (time) => Effect.all([settle, TestClock.adjust(time), settle])
const setTime = (iso) => TestClock.setTime(Date.parse(iso))
const message = (content) => ({ content, channel: "fake", chatId: 1 })
const [HOUR, DAY] = [3_600_000, 86_400_000]

/** A desk that notes when each turn starts, and for whom. */
const timed = (options = {}) => {
  const [times, callers] = [[], []]
  const note = Effect.map(Effect.all([Clock.currentTimeMillis, Turn]), ([now, { caller }]) => {
    times.push(new Date(now).toISOString().slice(5, 16))
    callers.push(caller)
  })
  const d = desk({
    ...options,
    plugins: [Plugin.make("timed").loadState("note", () => note), ...(options.plugins ?? [])]
  })
  return { ...d, times, callers, stored: Effect.provideService(TapeStore, d.store) }
}

it.effect("a message for later holds nothing up, outlasts a restart, and is answered once, on time", () => {
  const d = timed()
  return Effect.gen(function* () {
    yield* d.open()(
      Effect.gen(function* () {
        expect(yield* d.say("later", { at: 3 * DAY, key: "k", caller: "ada" })).toMatchObject({ action: "follow_up" })
        expect(yield* d.say("later", { at: 4 * DAY, key: "k" })).toMatchObject({ action: "duplicate" })
        yield* Effect.andThen(d.say("now"), d.idle)
        expect(yield* Router.use((router) => router.drain(0))).toBe(true)
      })
    )
    expect(yield* d.stored(Timers.list())).toEqual([
      { namespace: "default", ...here, name: "k", at: 3 * DAY, content: "later", channel: "fake" }
    ])
    yield* d.open()(
      Effect.all([pass(3 * DAY - 1), Effect.sync(() => expect(d.replies()).toEqual(["re: now"])), pass(DAY)])
    )
    expect([d.replies(), d.times[1], d.callers[1]]).toEqual([["re: now", "re: later"], "01-04T00:00", "ada"])
    expect(yield* d.store.inboxes()).toEqual([])
  })
})

it.effect("one is admitted when it is submitted, and can be removed", () => {
  const d = timed({ parts: { admit: ({ envelope }) => (envelope.content === "spam" ? Admission.drop() : undefined) } })
  return Effect.gen(function* () {
    expect((yield* d.say("spam", { at: HOUR })).action).toBe("drop")
    const { key } = yield* d.say("later", { at: new Date(HOUR) })
    expect([yield* Timers.remove(key, here), yield* Timers.remove(key, here)]).toEqual([true, false])
    yield* pass(DAY)
    expect(d.replies()).toEqual([])
  }).pipe(d.open())
})

it.effect.each([
  [{ at: "2030-01-31T09:00:00" }, "with its offset"],
  [{ at: "2030-02-30T09:00:00Z" }, "real date"],
  [{ at: "tomorrow" }, "is not a time"],
  [{ at: NaN }, "is not a time"],
  [{ cron: "0 25 * * *" }, "cannot be used"],
  [{ cron: "0 8 30 2 *" }, "ever comes"],
  [{ cron: "0 8 * * *", zone: "Mars/Olympus" }, "no time zone"],
  [{ cron: "0 8 * * *", at: 1 }, "not both"],
  [{ at: 1, name: "two words" }, "name is"]
])("%j is refused, with the cause", ([options, cause]) =>
  Effect.map(Effect.flip(timed().stored(Timers.add({ message: "hi", ...options }))), (error) =>
    expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining(cause) })
  )
)

it.effect.each([
  ["@hourly", DAY / 24],
  [" @Daily ", DAY - DAY / 24],
  ["@weekly", 3 * DAY - DAY / 24],
  ["@monthly", 31 * DAY - DAY / 24]
])("%j is a schedule, and a zone may have spaces around it", ([cron, at]) =>
  Effect.map(timed().stored(Timers.add({ message: "hi", cron, zone: " Europe/Paris " })), (timer) =>
    expect(timer).toMatchObject({ at, zone: "Europe/Paris" })
  )
)

it.effect.each([
  [
    "a time that is skipped fires an hour later",
    "30 2 * * *",
    "2027-03-27",
    ["03-27T01:30", "03-28T01:30", "03-29T00:30"]
  ],
  ["a time that is repeated fires once", "30 2 * * *", "2027-10-30", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]],
  ["the hour of the day is kept", "0 8 * * *", "2027-03-27", ["03-27T07:00", "03-28T06:00", "03-29T06:00"]]
])("when the clocks change, %j", ([, cron, day, times]) => {
  const d = timed({ schedules: { news: { message: message("news"), cron, zone: "Europe/Paris" } } })
  return Effect.map(Effect.andThen(setTime(day), d.open()(pass(3 * DAY))), () => expect(d.times).toEqual(times))
})

it.effect.each([
  [undefined, ["01-04T12:00", "01-05T08:00"]],
  ["skip", ["01-05T08:00"]]
])("firings that were missed: %j", ([missed, times]) => {
  const d = timed({ schedules: { news: { message: message("news"), cron: "0 8 * * *", missed } } })
  return Effect.map(Effect.all([d.open()(settle), pass(3.5 * DAY), d.open()(pass(DAY))]), () =>
    expect(d.times).toEqual(times)
  )
})

it.effect("a firing is skipped while the last is still at work", () => {
  const [d, logs] = [
    timed({
      schedules: { slow: { message: message("hold"), cron: "*/10 * * * *" } },
      agent: { limits: { toolTimeout: Infinity } }
    }),
    []
  ]
  return Effect.gen(function* () {
    yield* Effect.all([pass("35 minutes"), d.release, pass("10 minutes")])
    expect(d.times).toEqual(["01-01T00:10", "01-01T00:40"])
    expect(logs.filter((line) => line.includes("skips a firing"))).toHaveLength(2)
  }).pipe(d.open({ logs }))
})

it.effect("a router's schedules follow what it is given, and leave others alone", () => {
  const d = timed()
  const daily = (hour) => ({ message: message("news"), cron: `0 ${hour} * * *` })
  const after = (schedules) =>
    d.open({ schedules })(Effect.map(Timers.list(), (all) => all.map(({ name, at }) => `${name} ${at / HOUR}`)))
  return Effect.gen(function* () {
    yield* d.stored(Timers.add({ name: "own", ...daily(1) }))
    expect(yield* after({ a: daily(2), b: daily(3) })).toEqual(["own 1", "a 2", "b 3"])
    expect(yield* after({ b: daily(4) })).toEqual(["own 1", "b 4"])
    expect(yield* after({})).toEqual(["own 1"])
    expect((yield* Effect.flip(after({ bad: daily(99) }))).message).toMatch(/The schedule "bad" cannot be set/)
  })
})

it.effect("two routers on one store fire each time once", () => {
  const d = timed({ schedules: { news: { message: message("news"), cron: "0 * * * *" } } })
  const process = d.open({ wrap: (store) => ({ ...store }) })
  return Effect.map(
    Effect.all([process(Effect.sleep(5.5 * HOUR)), process(Effect.sleep(5.5 * HOUR)), pass(6 * HOUR)], {
      concurrency: 3
    }),
    () => expect(d.replies()).toEqual(Array(5).fill("re: news"))
  )
})

it.effect("a process may die at any write, and each firing is still one turn, and never early", () =>
  Effect.gen(function* () {
    for (let death = 0, hasDied = true; hasDied; death++) {
      const start = yield* Clock.currentTimeMillis
      const d = timed()
      let writes = 0
      const mortal =
        (write) =>
        (...given) =>
          Effect.suspend(() =>
            writes++ < death ? write(...given) : Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
          )
      const wrap = (store) => ({ ...store, append: mortal(store.append), enqueue: mortal(store.enqueue) })
      yield* d.stored(Timers.add({ name: "news", message: message("news"), cron: "0 * * * *" }))
      yield* d.open({ wrap })(pass(HOUR))
      hasDied = writes > death
      yield* d.open()(pass(HOUR))
      const started = (yield* d.read()).filter(({ kind }) => kind === "turn_started")
      expect(started.map(({ at }) => at - start)).toEqual([HOUR, 2 * HOUR])
      expect(fates(yield* d.read())).toEqual(["message done", "message done"])
      expect(yield* d.stored(Timers.list())).toMatchObject([{ at: start + 3 * HOUR }])
    }
  })
)
