/** One tenant cannot take the router from the others, and long messages cost no more for being queued. */
import { expect, it } from "@effect/vitest"
import { Effect, Latch, Stream } from "effect"
import { Plugin, Turn } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { reply } from "../harness.ts"
import { desk, here } from "./desk.ts"

const settle = Effect.repeat(Effect.yieldNow, { times: 300 })

/** Each turn notes its session as it starts, and then waits to be let go. */
const gated = (options) => {
  const [started, gates] = [[], new Map()]
  const wait = Turn.use(({ session }) => {
    started.push(session)
    return gates.set(session, Latch.makeUnsafe()).get(session).await
  })
  const d = desk({ plugins: [Plugin.make("gate").loadState("wait", () => Effect.as(wait, {}))], ...options })
  const go = (session) => Effect.andThen(gates.get(session).open, settle)
  const send = (session, text = "hi") => Effect.tap(d.say(text, { session, namespace: session[0] }), settle)
  return { ...d, started, go, send }
}

it.effect("a namespace with less than its share is accepted, and gets the next free turn", () => {
  const d = gated({ limits: { turns: 4 } })
  return Effect.gen(function* () {
    for (const session of ["a1", "a2", "a3", "a4"]) yield* d.send(session)
    expect((yield* Effect.flip(d.send("a5"))).reason).toBe("turns")
    yield* Effect.all([d.send("a1", "more"), d.send("b1"), d.send("b2")])
    expect((yield* Effect.flip(d.send("b3"))).reason).toBe("turns")
    expect(d.started).toHaveLength(4)
    yield* Effect.all([d.go("a1"), d.go("a2"), d.go("a3")])
    expect(d.started.slice(4)).toEqual(["b1", "b2", "a1"])
  }).pipe(d.open())
})

it.effect("a turn that an approval resumes waits for a free turn", () => {
  const d = gated({ limits: { turns: 1 } })
  return Effect.gen(function* () {
    yield* Effect.all([d.send("a1", "pay"), Effect.suspend(() => d.go("a1")), d.send("a2")])
    yield* Router.use((router) => router.answer(d.fake.sent[0].pending[0].id, { approved: true }, { namespace: "a" }))
    yield* settle
    expect(d.started).toEqual(["a1", "a2"])
    yield* d.go("a2")
    expect(d.started).toEqual(["a1", "a2", "a1"])
  }).pipe(d.open())
})

it.effect("long messages are whole in their turns, and admission reads none of them", () => {
  const d = desk()
  const long = ["x", "y", "z"].map((letter) => letter.repeat(20_000))
  let read = 0
  const fits = (key, { only = "", except } = {}) => key.startsWith(only) && !(except && key.startsWith(except))
  const inbox = (store) => (id, wanted) =>
    Effect.map(store.inbox(id), (all) => {
      const items = all.filter(({ key }) => fits(key, wanted))
      read = Math.max(read, JSON.stringify(items).length)
      return items
    })
  return Effect.gen(function* () {
    yield* d.hold()
    for (const text of long) yield* d.say(text)
    expect(read).toBeLessThan(2_000)
    yield* Effect.andThen(d.release, d.idle)
    expect(d.replies().slice(1)).toEqual(long.map((text) => `re: ${text}`))
    expect(yield* d.store.inboxes()).toEqual([])
  }).pipe(d.open({ wrap: (store) => ({ ...store, inbox: inbox(store) }) }))
})

it.effect("a watcher that falls behind gets every delta, joined", () => {
  const deltas = Array.from({ length: 20_001 }, (_, index) => ({ kind: "text", delta: `${index} ` }))
  const text = deltas.map(({ delta }) => delta).join("")
  const d = desk({ script: () => Stream.fromIterable([...deltas, reply([{ type: "text", text }])]) })
  return Effect.gen(function* () {
    const activity = yield* Router.use((router) => router.watch(here))
    yield* Effect.andThen(d.say("go"), d.idle)
    const seen = yield* Stream.runCollect(Stream.takeUntil(activity, ({ kind }) => kind === "handled"))
    expect(seen.map(({ event }) => event?.delta ?? "").join("")).toBe(text)
  }).pipe(Effect.scoped, d.open())
})
