import { expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber } from "effect"
import { TestClock } from "effect/testing"
import { Admission, Router } from "effect-capstan/channel"
import { StoreError } from "effect-capstan/core"
import { Tapes } from "effect-capstan/tape"
import { desk, fates, here } from "./desk.ts"

const drained = Router.use(({ drain }) => drain("1 hour"))

it.effect("work that a deadline cuts off is taken up at the next start, by a router with its channel", () =>
  Effect.gen(function* () {
    const d = desk()
    yield* Effect.gen(function* () {
      yield* Effect.andThen(d.hold(), d.say("b"))
      const draining = yield* Effect.forkChild(Router.use(({ drain }) => drain("5 seconds")))
      yield* TestClock.adjust("5 seconds")
      expect(yield* Fiber.join(draining)).toBe(false)
    }).pipe(d.open())
    for (const options of [{ channels: {} }, { namespace: "other" }, { recover: false }])
      yield* drained.pipe(d.open(options))
    expect(d.requests).toHaveLength(1)
    yield* drained.pipe(d.open())
    expect(d.replies()).toEqual([expect.stringContaining("cancelled while it ran"), "re: b"])
  })
)

it.effect("an archive does not act on the messages that were queued when it was made", () =>
  Effect.gen(function* () {
    const d = desk()
    yield* Effect.andThen(d.hold(), d.say("b")).pipe(d.open())
    const { session } = yield* Tapes.reset({ namespace: "default", ...here }).pipe(d.open({ recover: false }))
    yield* drained.pipe(d.open())
    expect([d.replies(), fates(yield* d.read(session))]).toEqual([[], ["message dropped", "message dropped"]])
  })
)

it.effect("a cancel from another process stops the turn before its next model call", () => {
  const d = desk()
  return Effect.gen(function* () {
    yield* d.hold()
    yield* Effect.setContext(Router.use(({ cancel }) => cancel(here)).pipe(d.open({ channels: {} })), Context.empty())
    yield* Effect.andThen(d.release, d.idle)
    expect([d.requests.length, d.replies(), fates(yield* d.read())]).toEqual([
      1,
      [],
      ["message cancelled", "cancel done"]
    ])
  }).pipe(d.open())
})

it.effect("a store that is busy for a while delays a turn, and loses nothing", () => {
  const d = desk()
  let refusals = 3
  const wrap = (store) => ({
    ...store,
    append: (...given) =>
      refusals-- > 0 ? Effect.fail(new StoreError({ reason: "locked", message: "Busy" })) : store.append(...given)
  })
  return Effect.gen(function* () {
    yield* d.say("a")
    while (d.replies().length === 0) yield* TestClock.adjust("1 second")
    expect(d.replies()).toEqual(["re: a"])
  }).pipe(d.open({ wrap }))
})

it.effect("a store that stays full is tried for two minutes, and the work then waits for the next message", () => {
  const d = desk()
  let [isFull, tries] = [true, 0]
  const wrap = (store) => ({
    ...store,
    append: (...given) =>
      isFull && ++tries ? Effect.fail(new StoreError({ reason: "locked", message: "Busy" })) : store.append(...given)
  })
  const pass = (seconds) => Effect.replicateEffect(TestClock.adjust("1 second"), seconds)
  return Effect.gen(function* () {
    yield* Effect.andThen(d.say("a"), pass(150))
    const before = tries
    yield* pass(60)
    expect(tries).toBe(before)
    expect(tries).toBeGreaterThan(18)
    isFull = false
    yield* Effect.andThen(d.say("b"), d.idle)
    expect(d.replies()).toEqual(["re: a", "re: b"])
  }).pipe(d.open({ wrap }))
})

it.effect("a turn can be cancelled, and holds up a drain, after its inbox could not be read", () => {
  const d = desk()
  let reads = Infinity
  const wrap = (store) => ({
    ...store,
    inbox: (id) =>
      Effect.suspend(() => (reads-- === 0 ? new StoreError({ reason: "corrupt", message: "Bad" }) : store.inbox(id)))
  })
  return Effect.gen(function* () {
    const router = yield* Router
    yield* d.hold()
    // Admission reads it twice, and then the worker.
    reads = 2
    yield* d.say("b")
    while (reads >= 0) yield* Effect.yieldNow
    const draining = yield* Effect.forkChild(router.drain("5 seconds"))
    yield* TestClock.adjust("5 seconds")
    expect(yield* Fiber.join(draining)).toBe(false)
    yield* Effect.andThen(router.cancel(here), d.idle)
    expect(d.replies()).toEqual(["re: b"])
  }).pipe(d.open({ wrap }))
})

/** A store that takes so many writes, and then fails every one. With `isAfter`, the last is made and not acknowledged. */
const dying = (writes, isAfter, dead) => (store) => {
  const write = (work) =>
    Effect.suspend(() => {
      if (writes-- > 0) return work
      const last = writes === -1 && isAfter ? work : Effect.void
      return Effect.all([
        last,
        Deferred.succeed(dead, 1),
        Effect.fail(new StoreError({ reason: "io", message: "Dead" }))
      ])
    })
  return {
    ...store,
    append: (...given) => write(store.append(...given)),
    enqueue: (...given) => write(store.enqueue(...given))
  }
}

it.effect.each([false, true])(
  "each accepted message is consumed once, wherever the process dies; after the write: %s",
  (isAfter) =>
    Effect.gen(function* () {
      for (let writes = 0, hasDied = true; hasDied; writes++) {
        const d = desk()
        const dead = Deferred.makeUnsafe()
        const accepted = []
        const say = (text, admission) => Effect.map(d.say(text, { key: text, admission }), () => accepted.push(text))
        const story = Effect.gen(function* () {
          const router = yield* Router
          yield* Effect.all([say("hold"), d.held, say("left", Admission.steer), say("aside", Admission.process)])
          yield* Effect.all([say("spam", Admission.drop()), say("pay"), d.release, d.idle])
          yield* router.answer(d.fake.sent.findLast(({ pending }) => pending.length > 0).pending[0].id, {
            approved: true
          })
          yield* Effect.all([d.idle, say("last"), say("never"), router.quit(here), d.idle])
        })
        yield* Effect.raceFirst(story, Deferred.await(dead)).pipe(
          Effect.ignore,
          d.open({ wrap: dying(writes, isAfter, dead) })
        )
        hasDied = Deferred.isDoneUnsafe(dead)
        if (!hasDied) expect([writes > 30, accepted.length, d.paid]).toEqual([true, 7, [1]])

        yield* d.release
        yield* Effect.gen(function* () {
          expect(yield* drained).toBe(true)
          const keys = (yield* d.read()).flatMap(({ kind, key }) => (kind === "turn_started" ? [] : (key ?? [])))
          for (const text of accepted)
            expect([writes, keys.filter((key) => key === `message:${text}`).length]).toEqual([writes, 1])
          expect(d.paid.length).toBeLessThan(2)
          for (const { session } of yield* Tapes.list("default")) {
            const id = { namespace: "default", session }
            expect([writes, (yield* Tapes.verify(id)).violations]).toEqual([writes, []])
            expect((yield* d.store.inbox(id)).filter(({ data }) => data?.kind)).toEqual([])
          }
          if (accepted.includes("aside"))
            expect([writes, d.replies().includes("re: aside"), keys.includes("returned:aside")]).toEqual([
              writes,
              true,
              true
            ])
        }).pipe(d.open())
      }
    })
)

it.effect("work stays queued while a router objects to the stamp that it was given", () =>
  Effect.gen(function* () {
    const d = desk()
    yield* d.hold().pipe(d.open({ stamp: { sandbox: "box" } }))
    const objection = ({ sandbox }) => sandbox && `It needs ${sandbox}.`
    yield* drained.pipe(d.open({ objection }))
    expect(d.replies()).toEqual([])
    yield* drained.pipe(d.open())
    expect(d.replies()).toHaveLength(1)
  })
)
