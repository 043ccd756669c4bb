import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Stream } from "effect"
import { Plugin } from "effect-capstan"
import { Admission, Router } from "effect-capstan/channel"
import { ModelCall } from "effect-capstan/stage"
import { violationsIn } from "effect-capstan/tape"
import { inMemory, nodes } from "../cluster/nodes.ts"
import { desk, fates, here } from "./desk.ts"

const id = { namespace: "default", ...here }
const steer = { admission: Admission.steer }

/** A place where a turn stops until the test lets it go on. */
const pause = () => {
  const [reached, open] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
  return { stop: Effect.andThen(reached.open, open.await), reached: reached.await, go: open.open }
}

/** The tape of a program's turn whose process died after the prompt. */
const leaveDeadTurn = Effect.fnUntraced(function* (store) {
  const d = desk()
  yield* d.open()(Effect.andThen(d.say("hi"), d.idle))
  const entries = yield* d.store.read(id)
  const begun = entries.slice(0, entries.findIndex(({ kind }) => kind === "message") + 1)
  yield* Effect.scoped(Effect.flatMap(store.acquire(id), (lease) => store.append(lease, begun)))
})

const hosts = {
  "one process": (options, body) => {
    const d = desk(options)
    return d.open()(Effect.flatMap(Router, (router) => Effect.scoped(Effect.gen(() => body({ ...d, router })))))
  },
  "a cluster": Effect.fnUntraced(function* (options, body) {
    const all = nodes(inMemory(), options)
    const node = yield* all.node()
    yield* Effect.gen(() => body({ ...all, ...node }))
  })
}

describe.each(Object.entries(hosts))("in %s", (_, host) => {
  it.live("a message that is withdrawn reaches no model, even a steer whose prompt is being built", () => {
    const building = pause()
    const loud = Plugin.make("loud").buildPrompt("shout", ({ envelope: { content } }) => {
      if (content === "oops") return Effect.as(building.stop, undefined)
      return content === "left" ? "LEFT" : undefined
    })
    return host({ plugins: [loud] }, function* ({ held, read, release, replies, requests, router, say, store }) {
      yield* Effect.andThen(say("hold"), held)
      const [oops, left, later] = [yield* say("oops", steer), yield* say("left", steer), yield* say("later")]
      const queued = yield* router.queued(here)
      expect(queued.map(({ place }) => place)).toEqual(["current", "steer", "steer", "follow_up"])
      expect([yield* router.isLive(here), yield* router.resume(here)]).toEqual([true, false])
      expect([yield* router.withdraw(queued[0].key, here), yield* router.withdraw(later.key, here)]).toEqual([
        false,
        true
      ])
      yield* Effect.andThen(release, building.reached)
      expect(yield* router.withdraw(oops.key, here)).toBe(true)
      yield* Effect.andThen(building.go, router.idle(here))

      expect(replies()).toEqual(["re: LEFT"])
      expect(JSON.stringify(requests)).not.toMatch(/oops|later/)
      expect(yield* router.withdraw(left.key, here)).toBe(false)
      const entries = yield* read()
      expect(entries.filter(({ replacedBy }) => replacedBy)).toMatchObject([
        { source: "steer", replacedBy: ["loud/shout"] }
      ])
      expect(fates(entries).filter((fate) => fate === "message dropped")).toHaveLength(2)
      expect([violationsIn(entries), yield* store.inboxes()]).toEqual([[], []])
    })
  })

  it.live("a steer that its turn has taken, and not yet recorded, cannot be withdrawn", () => {
    const building = pause()
    const slow = Plugin.make("slow").buildPrompt("wait", ({ envelope: { content } }) =>
      content === "second" ? Effect.as(building.stop, undefined) : undefined
    )
    return host({ plugins: [slow] }, function* ({ held, release, requests, router, say }) {
      yield* Effect.andThen(say("hold"), held)
      const { key } = yield* say("first", steer)
      yield* say("second", steer)
      yield* Effect.andThen(release, building.reached)
      expect(yield* router.withdraw(key, here)).toBe(false)
      yield* Effect.andThen(building.go, router.idle(here))
      expect(JSON.stringify(requests)).toContain("first")
    })
  })

  it.live("only a watcher that asks is given the reply so far", () => {
    const speaking = pause()
    const text = (...deltas) => Stream.fromIterable(deltas.map((delta) => ({ kind: "text", delta })))
    const halting = Plugin.make("halting").around(ModelCall, "halt", (request, next) =>
      text("a", "b").pipe(Stream.concat(Stream.drain(Stream.fromEffect(speaking.stop))), Stream.concat(next(request)))
    )
    return host({ plugins: [halting] }, function* ({ router, say }) {
      const hearing = Effect.fnUntraced(function* (catchUp) {
        const activity = Stream.takeUntil(yield* router.watch({ ...here, catchUp }), ({ kind }) => kind === "handled")
        const join = (all) => all.map(({ event }) => event?.delta ?? "").join("")
        return yield* Effect.forkChild(Effect.map(Stream.runCollect(activity), join))
      })
      yield* Effect.andThen(say("hi"), speaking.reached)
      const watchers = [yield* hearing(true), yield* hearing(undefined)]
      yield* speaking.go
      expect(yield* Fiber.joinAll(watchers)).toEqual(["abre: hi", "re: hi"])
    })
  })

  for (const [method, status] of Object.entries({ resume: "done", cancel: "interrupted" }))
    it.live(`${method} ends a dead turn, and leaves one that a process holds`, () =>
      host({}, function* ({ read, router, store }) {
        yield* leaveDeadTurn(store)
        expect(yield* Effect.scoped(Effect.andThen(store.acquire(id), router[method](here)))).toBe(false)
        expect([yield* router.isLive(here), yield* router[method](here)]).toEqual([false, true])
        yield* router.idle(here)
        expect((yield* read()).findLast(({ kind }) => kind === "turn_ended")).toMatchObject({ status })
        expect(yield* router[method](here)).toBe(false)
      })
    )
})

it.live("on a store that cannot say who holds a tape, a cancel does not take another process's turn for dead", () => {
  const d = desk()
  return Effect.gen(function* () {
    yield* Effect.andThen(leaveDeadTurn(d.store), d.store.acquire(id))
    expect([yield* (yield* Router).cancel(here), yield* d.store.inboxes()]).toEqual([false, []])
  }).pipe(Effect.scoped, d.open({ wrap: ({ isHeld: _, ...store }) => store }))
})
