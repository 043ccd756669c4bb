/** Waits, kept calls and children in the background, on each durable store and on the cluster. */
import { describe, expect, it, vi } from "@effect/vitest"
import { Effect, Queue } from "effect"
import { Agent, Plugin } from "effect-capstan"
import { listWaiting, Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import { Tapes } from "effect-capstan/tape"
import { inMemory, nodes } from "../cluster/nodes.ts"
import { durable, lacks, open, scratch } from "../tape/stores.ts"
import { desk, here } from "./desk.ts"
import { script, shipping } from "./shipping.ts"

/** `start` gives a new process, as the function that runs an Effect in it and then stops it. */
const story = Effect.fnUntraced(function* (start) {
  const { plugin, ordered } = shipping()
  const kid = Agent.make({ name: "kid", plugins: [plugin] })
  const sent = yield* Queue.unbounded()
  const inProcess = start({
    plugins: [plugin, Plugin.make("team").agent(kid, { background: true })],
    script: (request) =>
      textOf(request.messages.at(-1).content).includes("has started") ? "started" : script(request),
    parts: { send: ({ content }) => Queue.offer(sent, content) }
  })
  const say = (content) => Router.use((router) => router.submit({ content, channel: "fake", chatId: 1 }))
  const deliver = (parcel, { session }) => Router.use((router) => router.deliver("shipped", { parcel }, { session }))
  const idle = Router.use((router) => router.idle(here))
  const hears = (pattern) =>
    Effect.andThen(Effect.repeat(Queue.take(sent), { until: (text) => pattern.test(text) }), idle)

  yield* inProcess(
    Effect.all([say("ship"), hears(/waits/), say("blink"), hears(/blinked/), say("bg ship"), hears(/started/)])
  )
  yield* inProcess(
    Effect.gen(function* () {
      const waiting = yield* listWaiting(here)
      expect(waiting).toMatchObject([{ kind: "event", ...here }, { kind: "event" }])
      yield* Effect.andThen(deliver("P1", here), hears(/^re: parcel P1$/))
      expect((yield* deliver("P1", here)).status).toBe("duplicate")
      yield* Effect.andThen(deliver("P2", waiting[1]), hears(/^re: re: parcel P2$/))

      yield* Effect.andThen(say("bg ship"), hears(/started/))
      const [child] = yield* listWaiting(here)
      expect(yield* Router.use((router) => Effect.tap(router.cancel(here), router.idle(child)))).toBe(true)
      expect([yield* listWaiting(), ordered.length]).toEqual([[], 3])
      for (const { session } of yield* Tapes.list("default"))
        expect((yield* Tapes.verify({ namespace: "default", session })).violations).toEqual([])
    })
  )
})

describe.each(Object.keys(durable))("on %s", (name) => {
  it.live.skipIf(lacks(name))("calls and children wait through a restart", () =>
    Effect.flatMap(scratch, (folder) =>
      story((options) => {
        const d = desk(options)
        return (work) =>
          Effect.scoped(Effect.flatMap(open(durable[name](folder)), (store) => d.open({ wrap: () => store })(work)))
      })
    )
  )
})

it.live("on the cluster, calls and children wait through a restart", () =>
  story(({ parts, ...options }) => {
    const { node, store } = nodes(inMemory(), options)
    // A reply that finds no router is marked as unclaimed, and then waits seconds for one to adopt it.
    const enqueue = vi.spyOn(store, "enqueue")
    const check = Effect.sync(() =>
      expect(enqueue.mock.calls.filter(([, { key }]) => key.includes("unclaimed"))).toEqual([])
    )
    return (work) => Effect.scoped(Effect.flatMap(node({ parts }), ({ use }) => Effect.andThen(use(work), check)))
  })
)
