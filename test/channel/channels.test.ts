import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Capstan, Plugin } from "effect-capstan"
import { Router } from "effect-capstan/channel"
import { ConfigurationError, ProviderError } from "effect-capstan/core"
import { ModelCall } from "effect-capstan/stage"
import { Test } from "effect-capstan/testing"
import { desk, here } from "./desk.ts"

it.effect("a channel sees its turn's events, and a watcher sees them and the end", () => {
  const d = desk()
  return Effect.gen(function* () {
    const watching = yield* Router.use(({ watch }) => watch(here))
    const { key } = yield* d.say("a")
    const seen = yield* Stream.runCollect(Stream.takeUntil(watching, ({ kind }) => kind === "handled"))
    expect(d.fake.events.map(({ kind }) => kind)).toEqual(["text", "usage", "final"])
    expect(seen).toEqual([
      ...d.fake.events.map((event) => ({ kind: "event", key, event, length: expect.any(Number) })),
      { kind: "handled", key, status: "done" }
    ])
  }).pipe(d.open())
})

it.effect("outbounds go to the hooks and to the channel that they name, from any turn", () => {
  const other = Test.channel()
  const hooked = []
  const plugin = Plugin.make("p")
    .channel("other", other.open)
    .renderOutbound("two", ({ output }) => [output, { content: "copy", channel: "other", chatId: 9 }])
    .dispatchOutbound("hook", () => hooked.push(1))
  const d = desk({ plugins: [plugin] })
  return Effect.gen(function* () {
    yield* Capstan.processInbound({ content: "a", channel: "fake", chatId: 4 })
    expect([d.fake.sent, other.sent, hooked]).toMatchObject([
      [{ content: "re: a", envelope: { chatId: 4 } }],
      [{ envelope: { chatId: 9 } }],
      [1, 1]
    ])
    const { dispatch } = yield* Router
    expect([
      yield* dispatch({ content: "news", channel: "other" }),
      yield* dispatch({ content: "lost", channel: "none" })
    ]).toEqual([true, false])
  }).pipe(d.open())
})

it.effect.each([
  [new ProviderError({ reason: "quota", message: "No credit." }), "The turn failed. No credit."],
  [new Error("secret"), "The turn failed. The details are in the log."]
])("a failed turn is visible on its channel, and the next goes on: %s", ([error, content]) => {
  const failing = Plugin.make("p").around(ModelCall, "fail", (request, next) =>
    request.messages.length === 1 ? Stream.fail(error) : next(request)
  )
  const d = desk({ plugins: [failing] })
  return Effect.gen(function* () {
    yield* Effect.all([d.say("a"), d.say("b"), d.idle])
    expect(d.fake.sent).toMatchObject([{ status: "failed", content, envelope: { chatId: 1 } }, { status: "done" }])
    expect((yield* d.read()).find(({ kind }) => kind === "handled")).toMatchObject({ status: "failed" })
  }).pipe(d.open())
})

it.effect.each([
  ["fails", (events) => Stream.concat(Stream.take(events, 1), Stream.die("Broken"))],
  ["ends early", () => Stream.empty],
  ["throws", () => JSON.parse("")]
])("a turn goes on when its channel's stream %s", ([, wrapStream]) => {
  const d = desk({ parts: { wrapStream } })
  return Effect.gen(function* () {
    yield* Effect.all([d.release, d.say("hold"), d.idle])
    expect(d.replies()).toEqual(["re: held"])
  }).pipe(d.open())
})

it.effect("a channel that dies is opened again with backoff, the others go on, and its reply waits for it", () => {
  const other = Test.channel()
  const d = desk({ plugins: [Plugin.make("p").channel("other", other.open)] })
  return Effect.gen(function* () {
    const states = Router.use(({ channels }) => Effect.map(channels, (all) => all.map(({ state }) => state)))
    yield* Effect.all([d.hold(), d.fake.die, d.release, other.say("still here")])
    expect([(yield* other.next).content, yield* states, d.replies()]).toEqual(["re: still here", ["up", "down"], []])
    yield* TestClock.adjust("1 second")
    expect((yield* d.fake.next).content).toBe("re: held")
    yield* Effect.all([d.fake.die, TestClock.adjust("1999 millis")])
    expect(d.fake.openings()).toBe(2)
    yield* TestClock.adjust("1 millis")
    expect([d.fake.openings(), other.openings(), yield* states]).toEqual([3, 1, ["up", "up"]])
  }).pipe(d.open())
})

it.effect("a plugin's channel has its services, runs only when enabled, and is closed with the router", () =>
  Effect.gen(function* () {
    class Own extends Context.Service<Own, string>()("Own") {}
    const log = []
    const note = (what) => Own.useSync((own) => void log.push(`${what} ${own}`))
    const tick = (router) =>
      Effect.as(
        Effect.acquireRelease(note("open"), () => note("close")),
        { run: router.submit("tick", here), send: () => note("send") }
      )
    const plugin = Plugin.make("p")
      .use(Layer.succeed(Own, "own"))
      .channel("tick", tick, { kind: "lifecycle" })
      .channel("web", () => note("web"))
    const d = desk({ plugins: [plugin] })
    const states = Effect.andThen(
      Effect.andThen(TestClock.adjust(1), d.idle),
      Router.use(({ channels }) => channels)
    )
    expect(yield* states.pipe(d.open({ channels: {}, enabled: ({ kind }) => kind === "lifecycle" }))).toEqual([
      { name: "tick", kind: "lifecycle", state: "up" }
    ])
    expect(yield* states.pipe(d.open({ channels: {}, enabled: ["web"] }))).toEqual([
      { name: "web", kind: "interface", state: "off" }
    ])
    expect(log).toEqual(["open own", "send own", "close own", "web own"])
  })
)

it.effect.each([
  [{ enabled: ["nope"] }, 'No plugin has the channel "nope"'],
  [
    { channels: { bad: () => Effect.fail(new ConfigurationError({ message: "No token." })) } },
    'The channel "bad" cannot start: No token.'
  ],
  [{ limits: { queue: NaN } }, "limits.queue"],
  [{ debounce: "soon" }, "debounce"]
])("start-up refuses %j", ([options, message]) =>
  Effect.map(Effect.flip(Effect.void.pipe(desk().open(options))), (error) => expect(error.message).toContain(message))
)
