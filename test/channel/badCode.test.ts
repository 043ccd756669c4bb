/** Plugin code that hangs, or ends the process, costs its own turn and no more. */
import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Plugin } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { call, world } from "../harness.ts"
import { answer, desk, fates, here } from "./desk.ts"

const p = Plugin.make("bad")
const settle = Effect.repeat(Effect.yieldNow, { times: 300 })
const after = (time, work) =>
  Effect.flatMap(Effect.tap(Effect.forkChild(work), settle), (fiber) =>
    Effect.andThen(TestClock.adjust(time), Fiber.join(fiber))
  )
const once =
  (work, count = 0) =>
  () =>
    count++ === 0 ? work : undefined
const stubborn = Effect.ensuring(Effect.never, Effect.never)

it.effect.each(
  Object.entries({
    "a saveState hook": () => p.saveState("culprit", once(new Promise(() => {}))),
    "a hook's finalizer": () => p.buildPrompt("culprit", once(stubborn)),
    "a tool's finalizer": () => p.tool(Tool.make("culprit"), () => stubborn)
  })
)("a cancel is not held up by %j", ([name, plugin]) => {
  const script = (request, index) => (index === 0 && name.includes("tool") ? call("culprit") : answer(request))
  const [d, logs] = [desk({ plugins: [plugin()], script }), []]
  return Effect.gen(function* () {
    yield* Effect.all([d.say("a"), d.say("b"), settle])
    expect(
      yield* after(
        "10 seconds",
        Router.use((router) => router.cancel(here))
      )
    ).toBe(true)
    yield* d.idle
    expect(fates(yield* d.read())).toEqual(["message cancelled", "cancel done", "message done"])
    expect(logs.join()).toMatch(/did not stop within 10s.*It is in \\?"culprit\\?" of plugin \\?"bad/)
  }).pipe(d.open({ logs }))
})

it.effect.each([
  "resolveSession",
  "loadState",
  "buildPrompt",
  "systemPrompt",
  "saveState",
  "renderOutbound",
  "sessionPack"
])("a %s hook that hangs fails the turn when its time is up, by name", (hook) => {
  const { agent, provide } = world({
    plugins: [p[hook]("culprit", () => (hook === "sessionPack" ? Effect.never : stubborn))],
    budget: { time: "1 minute" }
  })
  const running = hook === "resolveSession" ? agent.processInbound("hi") : agent.run("hi")
  return Effect.gen(function* () {
    const error = yield* after("1 minute", Effect.flip(running))
    expect(error).toMatchObject({
      _tag: "LimitError",
      reason: "time",
      message: expect.stringContaining('"culprit" of plugin "bad"')
    })
  }).pipe(provide)
})

it.effect("a fiber that a hook forks lasts for the turn", () => {
  const seen = []
  const typing = Effect.onInterrupt(Effect.never, () => Effect.sync(() => seen.push("stopped")))
  const plugin = p
    .loadState("start", () => Effect.as(Effect.forkChild(typing, { startImmediately: true }), {}))
    .saveState("save", () => void seen.push("saved"))
  const { run, provide } = world({ plugins: [plugin] })
  return provide(Effect.map(Effect.andThen(run(), settle), () => expect(seen).toEqual(["saved", "stopped"])))
})

const hanging = Effect.addFinalizer(() => Effect.never)

it.effect.each(
  Object.entries({
    lifespan: p.lifespan("culprit", hanging),
    layer: p.layer("culprit", Layer.effectDiscard(hanging)).saveState("used", () => {}),
    channel: p.channel("culprit", () => Effect.as(hanging, {}))
  })
)("closing is not held up by the finalizer of a %j", ([, plugin]) => {
  const logs = []
  const opened = desk({ plugins: [plugin] }).open({ logs, stopTimeout: "2 seconds" })(Effect.void)
  return Effect.map(after("2 seconds", opened), () =>
    expect(logs.join()).toMatch(/(bad|culprit).* did not stop within 2s/)
  )
})

it.effect("a message that ends every process is set aside, and those beside it are answered", () => {
  let [isPoison, isDead] = [true, false]
  const poison = p.buildPrompt("poison", ({ envelope }) =>
    Effect.andThen(Effect.sleep(1), () => {
      isDead ||= isPoison && envelope.content === "poison"
      return Effect.andThen(Effect.sleep(1), () => (isDead ? Effect.never : Effect.void))
    })
  )
  // A dead process writes nothing more, so not even that it was stopped.
  const unlessDead =
    (write) =>
    (...given) =>
      Effect.suspend(() => (isDead ? Effect.die("Dead") : write(...given)))
  const wrap = (store) => ({ ...store, append: unlessDead(store.append), enqueue: unlessDead(store.enqueue) })
  const d = desk({ plugins: [poison] })
  const life = (work = Effect.void) =>
    Effect.suspend(
      () => (
        (isDead = false),
        d.open({ wrap })(
          Effect.andThen(work, Effect.repeat(Effect.andThen(settle, TestClock.adjust(1)), { times: 40 }))
        )
      )
    )
  return Effect.gen(function* () {
    const others = ["x", "y", "z"].map((session) => d.say(session, { session }))
    yield* life(Effect.all([others[0], d.say("poison", { key: "k" }), d.say("behind"), ...others.slice(1)]))
    let deaths = 0
    for (; isDead && deaths < 10; deaths++) yield* life()
    expect(deaths).toBe(5)
    expect(d.replies().sort((a, b) => (a < b ? -1 : 1))).toEqual([
      expect.stringMatching(/set aside/),
      "re: behind",
      "re: x",
      "re: y",
      "re: z"
    ])

    expect(yield* d.store.inboxes("default")).toEqual([])

    isPoison = false
    yield* life(
      Effect.gen(function* () {
        const router = yield* Router
        expect(yield* router.listSetAside()).toMatchObject([{ ...here, key: "k", content: "poison" }])
        expect(yield* router.listSetAside({ namespace: "other" })).toEqual([])
        yield* router.retrySetAside("k", here)
        expect(yield* router.listSetAside()).toEqual([])
        expect((yield* Effect.flip(router.retrySetAside("k", here)))._tag).toBe("NotFound")
      })
    )
    expect(d.replies().at(-1)).toBe("re: poison")
  })
})

it.effect("a router that is closed in order counts no crash", () => {
  const d = desk({
    limits: { crashes: 2 },
    plugins: [p.buildPrompt("slow", () => Effect.asVoid(Effect.sleep("1 minute")))]
  })
  return Effect.gen(function* () {
    yield* d.open()(d.say("a"))
    for (const time of [1, 1, 1, "1 minute"])
      yield* Effect.andThen(TestClock.adjust(1), d.open()(Effect.all([settle, TestClock.adjust(time), settle])))
    expect(d.replies()).toEqual(["re: a"])
  })
})

/** Stores a message that three processes have died in. */
const onLastTry = (store, session, content) =>
  Effect.forEach(
    [
      { kind: "message", id: "k", at: -1, content, envelope: { channel: "fake" } },
      ...["a", "b", "c"].map((by) => ({ kind: "note", id: by, of: "message:k", event: "started", by, at: -1 }))
    ],
    (item) =>
      store.enqueue({ namespace: "default", session }, { key: `${item.kind}:${item.id}`, data: { ...item, session } })
  )

it.effect(
  "a last try keeps other work waiting for half a minute, and another last try until it is noted as over",
  () => {
    const [d, keys] = [desk(), []]
    const wrap = (store) => ({
      ...store,
      enqueue: (id, item) => (keys.push(`${id.session} ${item.key.split(".")[0]}`), store.enqueue(id, item))
    })
    const running = Effect.gen(function* () {
      yield* Effect.all([d.held, d.say("new"), settle])
      expect(d.replies()).toEqual([])
      yield* Effect.andThen(TestClock.adjust("30 seconds"), settle)
      expect(d.replies()).toEqual(["re: new"])
      yield* Effect.andThen(d.release, settle)
      expect(d.replies()).toEqual(["re: new", "re: held", "re: next"])
      expect(keys.filter((key) => key.includes("note"))).toEqual([
        "x note:started",
        "x note:stopped",
        "y note:started",
        "y note:stopped"
      ])
    })
    return Effect.all([onLastTry(d.store, "x", "hold"), onLastTry(d.store, "y", "next"), d.open({ wrap })(running)])
  }
)

it.effect.each(["send", "wrapStream"])("a channel whose %s hangs is named, and holds no message for good", (part) => {
  const [hang, logs] = [once(part === "send" ? Effect.never : Stream.never), []]
  const d = desk({
    retryFor: "1 hour",
    parts: { [part]: (events) => hang() ?? (part === "send" ? undefined : events) }
  })
  return Effect.gen(function* () {
    yield* Effect.all([
      d.say("a"),
      settle,
      TestClock.adjust("10 minutes"),
      settle,
      TestClock.adjust("1 minute"),
      d.idle
    ])
    expect(fates(yield* d.read())).toEqual(["message done"])
    expect(logs.join()).toMatch(/The channel .{1,2}fake.* 10 minutes/)
  }).pipe(d.open({ logs }))
})

it.effect("a channel may be given with no Effect around it", () => {
  const d = desk({ plugins: [p.channel("plain", () => ({ send() {} }))] })
  return d.open()(
    Router.use((router) =>
      Effect.map(router.channels, (all) => expect(all[0]).toMatchObject({ name: "plain", state: "up" }))
    )
  )
})
