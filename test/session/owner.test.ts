/** A program's turns and a router's have one owner. */
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Stream } from "effect"
import { Tool } from "effect/ai"
import { Capstan, Plugin, Turn } from "effect-capstan"
import { Admission, Router } from "effect-capstan/channel"
import { StoreError } from "effect-capstan/core"
import { desk, fates, here } from "../channel/desk.ts"
import { call, restarts } from "../harness.ts"

const p = Plugin.make("p")
const endings = (entries) => entries.flatMap(({ kind, status }) => (kind === "turn_ended" ? status : []))
const settle = Effect.repeat(Effect.yieldNow, { times: 200 })

it.effect("a channel's admit may cancel the running turn", () => {
  let router
  const admit = ({ snapshot }) => (snapshot.isRunning ? Effect.as(router.cancel(here), Admission.followUp) : undefined)
  const d = desk({ parts: { admit } })
  return Effect.gen(function* () {
    router = yield* Router
    yield* d.hold()
    yield* Effect.andThen(d.say("instead"), d.idle)
    expect(d.replies()).toEqual(["re: instead"])
    expect(endings(yield* d.read())).toEqual(["interrupted", "done"])
  }).pipe(d.open())
})

it.effect("a channel's admit may submit a message, which then goes first", () => {
  const admit = ({ envelope }) => (envelope.content === "second" ? Effect.asVoid(d.say("first")) : undefined)
  const d = desk({ parts: { admit } })
  return Effect.gen(function* () {
    expect((yield* d.say("second")).fork).toBeUndefined()
    yield* d.idle
    expect(d.replies()).toEqual(["re: first", "re: second"])
  }).pipe(d.open())
})

const cancellers = {
  "a tool": (cancel) => ({ plugins: [p.tool(Tool.make("stop"), () => Effect.andThen(cancel, Effect.never))] }),
  "a saveState hook": (cancel) => ({ plugins: [p.saveState("stop", () => cancel)] }),
  "a channel that shows the turn": (cancel) => ({ parts: { wrapStream: Stream.tap(() => cancel) } })
}

it.effect.each(Object.entries(cancellers))("%j may cancel its own session", ([, options]) => {
  let router
  const script = ({ messages }) => (messages.length === 1 ? call("stop") : "Done.")
  const d = desk({ ...options(Effect.suspend(() => router.cancel(here))), script })
  return Effect.gen(function* () {
    router = yield* Router
    yield* Effect.andThen(d.say("go"), d.idle)
    expect(fates(yield* d.read())).toEqual(["message cancelled", "cancel done"])
    expect(d.replies()).toEqual([])
  }).pipe(d.open())
})

it.effect("a tool may cancel the turn that a program began", () => {
  let router
  const stop = p.tool(Tool.make("stop"), () =>
    Turn.use(({ session }) => Effect.andThen(router.cancel({ session }), Effect.never))
  )
  const d = desk({ plugins: [stop], script: () => call("stop") })
  return Effect.gen(function* () {
    router = yield* Router
    expect((yield* Effect.flip(Capstan.processInbound("go")))._tag).toBe("AbortTurn")
  }).pipe(d.open())
})

it.effect("cancel stops a turn that a program began, and a queued message goes on", () => {
  const d = desk()
  return Effect.gen(function* () {
    const running = yield* Effect.forkChild(Effect.flip(Capstan.processInbound({ content: "hold", ...here })))
    yield* Effect.andThen(d.held, d.say("next"))
    expect(yield* (yield* Router).cancel(here)).toBe(true)
    expect(yield* Fiber.join(running)).toMatchObject({ _tag: "AbortTurn", message: "The turn was cancelled." })
    yield* d.idle
    expect(endings(yield* d.read())).toEqual(["interrupted", "done"])
    expect(d.replies()).toEqual(["re: next"])
  }).pipe(d.open())
})

it.effect("quit also stops a program's turn that waits for the session, and its stream ends with a final", () => {
  const d = desk()
  return Effect.gen(function* () {
    yield* d.hold()
    const events = []
    const waiting = yield* Capstan.stream({ content: "later", ...here }).pipe(
      Stream.runForEach((event) => Effect.sync(() => events.push(event))),
      Effect.flip,
      Effect.forkChild
    )
    yield* Effect.andThen(settle, (yield* Router).quit(here))
    expect((yield* Fiber.join(waiting))._tag).toBe("AbortTurn")
    expect(events.at(-1)).toMatchObject({ kind: "final", status: "failed" })
    expect(d.requests).toHaveLength(1)
  }).pipe(d.open())
})

/** A runtime whose replies wait at a gate, and are then kept. */
const gated = () => {
  const [gate, sent] = [Latch.makeUnsafe(), []]
  const plugin = p.dispatchOutbound("keep", ({ outbound }) => Effect.map(gate.await, () => sent.push(outbound.content)))
  const { open, store } = restarts()
  const options = { plugins: [plugin], script: ({ messages }) => `re: ${messages.at(-1).content}` }
  const send = (content, key?) => Capstan.processInbound({ content, session: "s" }, { key })
  return { gate, sent, send, store, start: (more?) => open({ ...options, ...more }).provide }
}

it.effect.each([
  ["its key", "k", (send) => send("b", "k")],
  ["resume", undefined, () => Capstan.resume({ session: "s" })]
])("a reply whose caller gave up while it waited behind another is sent once, on a retry by %j", ([, key, retry]) => {
  const { gate, send, sent, start, store } = gated()
  return Effect.gen(function* () {
    const first = yield* Effect.forkChild(send("a"))
    const second = yield* Effect.forkChild(send("b", key))
    yield* Effect.andThen(settle, Fiber.interrupt(second))
    yield* Effect.andThen(gate.open, Fiber.join(first))
    yield* Effect.all([retry(send), retry(send)], { concurrency: 2 })
    yield* retry(send)
    expect(sent).toEqual(["re: a", "re: b"])
    expect(yield* store.inboxes()).toEqual([])
  }).pipe(start())
})

it.effect("a keyed reply that a dead process never sent is sent by the next, once", () => {
  const { gate, send, sent, start } = gated()
  let isDead = false
  const dead = () => new StoreError({ reason: "io", message: "Dead" })
  const wrap = (store) => ({ ...store, enqueue: (...given) => (isDead ? dead() : store.enqueue(...given)) })
  return Effect.gen(function* () {
    const dying = yield* Effect.forkChild(start({ wrap })(send("a", "k")))
    yield* settle
    isDead = true
    yield* Effect.andThen(Fiber.interrupt(dying), gate.open)
    for (let restart = 0; restart < 2; restart++) yield* start()(send("a", "k"))
    expect(sent).toEqual(["re: a"])
  })
})

it.effect("a crash between storing an answer and queueing its resume strands no turn", () => {
  const d = desk()
  const wrap = (store) => ({
    ...store,
    enqueue: (id, item) =>
      item.key.startsWith("resume:") ? new StoreError({ reason: "io", message: "Dead" }) : store.enqueue(id, item)
  })
  return Effect.gen(function* () {
    yield* Effect.gen(function* () {
      yield* Effect.andThen(d.say("pay"), d.idle)
      yield* Effect.flip((yield* Router).answer(d.fake.sent[0].pending[0].id, { approved: true }))
    }).pipe(d.open({ wrap }))
    expect(d.paid).toHaveLength(0)
    yield* d.open()(d.idle)
    expect(d.paid).toHaveLength(1)
    expect(d.fake.sent.map(({ status }) => status)).toEqual(["waiting", "done"])
  })
})

it.effect("two answers that one attempt acts on give one reply", () => {
  const script = ({ messages }) => (messages.length === 1 ? [1, 2].map((amount) => call("pay", { amount })) : "Paid.")
  const d = desk({ script })
  return Effect.gen(function* () {
    const router = yield* Router
    yield* Effect.andThen(d.say("go"), d.idle)
    for (const { id } of d.fake.sent[0].pending) yield* router.answer(id, { approved: true }, here)
    yield* d.idle
    expect(d.replies().filter((reply) => reply === "Paid.")).toHaveLength(1)
  }).pipe(d.open())
})

it.effect(
  "a reply that was sent is not sent again, and its caller does not wait, though a later turn holds the tape",
  () => {
    const { gate, send, sent, start } = gated()
    const script = ({ messages }) => (messages.at(-1).content === "a" ? "re: a" : Stream.never)
    return Effect.gen(function* () {
      const first = yield* Effect.forkChild(start({ script })(send("a", "k")))
      yield* Effect.andThen(settle, Effect.forkChild(start({ script })(send("b"))))
      yield* Effect.andThen(settle, gate.open)
      expect((yield* Fiber.join(first)).output).toBe("re: a")
      expect(sent).toEqual(["re: a"])
    })
  }
)

it.effect("an admit may cancel a turn whose saveState hook submits to the same session", () => {
  let router
  const admit = ({ envelope }) => (envelope.content === "instead" ? Effect.asVoid(router.cancel(here)) : undefined)
  const note = p.saveState("note", ({ status }) => (status === "interrupted" ? d.say("note") : undefined))
  const d = desk({ parts: { admit }, plugins: [note] })
  return Effect.gen(function* () {
    router = yield* Router
    yield* Effect.andThen(d.hold(), d.say("instead"))
    yield* d.idle
    expect(d.replies()).toEqual(["re: instead", "re: note"])
  }).pipe(d.open())
})
