import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Admission, Router } from "effect-capstan/channel"
import { textOf } from "effect-capstan/core"
import { Tapes } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { desk, fates, here } from "./desk.ts"

const test = (name, options, body) =>
  it.effect(name, () => {
    const d = desk(options)
    return Effect.gen(function* () {
      yield* body(d, yield* Router)
      yield* d.idle
      expect(yield* d.store.inboxes()).toEqual([])
      for (const { session } of yield* Tapes.list("default"))
        expect((yield* Tapes.verify({ namespace: "default", session })).violations).toEqual([])
    }).pipe(d.open())
  })

const [steer, process] = [{ admission: Admission.steer }, { admission: Admission.process }]

test("by default a message follows up while a turn runs, in order", {}, function* (d, router) {
  expect(yield* d.hold()).toMatchObject({ action: "process", session: "fake:1" })
  expect([yield* d.say("b"), yield* d.say("c")]).toMatchObject([{ action: "follow_up" }, { action: "follow_up" }])
  expect(yield* router.snapshot(here)).toMatchObject({
    isRunning: true,
    runningCount: 1,
    pendingCount: 2,
    steeringCount: 0
  })
  yield* Effect.andThen(d.release, d.idle)
  expect(d.replies()).toEqual(["re: held", "re: b", "re: c"])
  expect(yield* router.snapshot(here)).toMatchObject({ isRunning: false, pendingCount: 0 })
})

const seen = []
const hooks = Plugin.make("hooks").admitMessage("spam", ({ envelope, snapshot }) => {
  seen.push([envelope.content, snapshot.pendingCount])
  return envelope.content.includes("spam") ? Admission.drop("Spam.") : undefined
})
const admit = ({ envelope }) => (envelope.content === "good spam" ? Admission.followUp : undefined)

test(
  "the channel decides before the hooks, and a drop is recorded without its text",
  { plugins: [hooks], parts: { admit } },
  function* (d) {
    yield* d.hold()
    yield* d.say("good spam")
    expect(yield* d.say("bad spam")).toMatchObject({ action: "drop", reason: "Spam." })
    yield* Effect.andThen(d.release, d.idle)
    expect(seen).toEqual([
      ["hold", 0],
      ["bad spam", 1]
    ])
    expect(d.replies()).toEqual(["re: held", "re: good spam"])
    expect(fates(yield* d.read())).toEqual(["message done", "message dropped", "message done"])
    expect(JSON.stringify(yield* d.read())).not.toContain("bad spam")
  }
)

const upper = Plugin.make("upper").buildPrompt("upper", ({ envelope }) => envelope.content.replace("left", "LEFT"))

test(
  "a steer reaches the running turn before its next model call, and replays",
  { plugins: [upper] },
  function* (d, router) {
    yield* d.hold()
    expect(yield* d.say("go left", steer)).toMatchObject({ action: "steer" })
    expect(yield* router.snapshot(here)).toMatchObject({ pendingCount: 0, steeringCount: 1 })
    yield* Effect.andThen(d.release, d.idle)
    expect(d.replies()).toEqual(["re: go LEFT"])
    expect(fates(yield* d.read())).toEqual(["message steer", "message done"])
    const agents = [Agent.make({ name: "a", plugins: d.plugins })]
    expect(yield* Test.replay({ agents }, yield* d.read())).toEqual({ turns: 1, requests: 2 })
  }
)

test("a steer from another caller or chat is a follow-up", {}, function* (d) {
  yield* d.hold({ caller: "ada" })
  expect(yield* d.say("mine", { ...steer, caller: "eve" })).toMatchObject({ action: "follow_up" })
  expect(yield* d.fake.say({ content: "there", chatId: 2 }, { ...steer, ...here, caller: "ada" })).toMatchObject({
    action: "follow_up"
  })
  yield* Effect.andThen(d.release, d.idle)
  expect(d.fake.sent.map(({ content, envelope }) => [content, envelope.chatId])).toEqual([
    ["re: held", 1],
    ["re: mine", 1],
    ["re: there", 2]
  ])
})

let late
test(
  "a steer that comes after the last model call is a follow-up, and steers no later turn",
  { plugins: [Plugin.make("late").saveState("late", ({ output }) => output === "re: a" && late)] },
  function* (d) {
    late = Effect.andThen(d.say("b"), d.say("c", steer))
    yield* Effect.andThen(d.say("a"), d.idle)
    expect(d.replies()).toEqual(["re: a", "re: b", "re: c"])
  }
)

test("process on a busy session answers on a fork, and its exchange returns as one entry", {}, function* (d, router) {
  yield* Effect.all([d.say("first"), d.fake.next, d.idle, d.hold()])
  expect(yield* d.say("aside", process)).toMatchObject({ action: "process" })
  expect(yield* d.fake.next).toMatchObject({ content: "re: aside", envelope: { channel: "fake", chatId: 1 } })
  expect(d.requests.at(-1).messages.map(({ content }) => textOf(content))).toEqual(["first", "re: first", "aside"])
  expect((yield* router.snapshot(here)).isRunning).toBe(true)
  yield* Effect.andThen(d.release, d.idle)
  const returned = (yield* d.read()).filter(({ source }) => source === "fork")
  expect(returned.map(({ message }) => textOf(message.content))).toEqual([expect.stringMatching(/aside[^]*re: aside/)])
})

test("a fork's exchange returns after its approval, and a first turn's fork starts empty", {}, function* (d, router) {
  yield* d.hold()
  yield* d.say("pay", process)
  const { pending } = yield* d.fake.next
  yield* router.idle(yield* router.answer(pending[0].id, { approved: true }))
  yield* Effect.andThen(d.release, d.idle)
  expect(d.replies().slice(1)).toEqual(["re: paid 1", "re: held"])
  expect(fates(yield* d.read())).toContain("returned fork")
})

test("a key gives one turn, while it runs and after", {}, function* (d) {
  yield* d.hold({ key: "k" })
  expect((yield* d.say("hold", { key: "k" })).action).toBe("duplicate")
  yield* Effect.andThen(d.release, d.idle)
  expect((yield* d.say("hold", { key: "k" })).action).toBe("duplicate")
  yield* d.idle
  expect(d.replies()).toEqual(["re: held"])
})

test(
  "queues, forks and turns are bounded, and nothing refused is stored",
  { limits: { queue: 1, forks: 1, turns: 3 } },
  function* (d) {
    const reasonOf = (saying) => Effect.map(Effect.flip(saying), ({ _tag, reason }) => `${_tag} ${reason}`)
    yield* d.hold()
    yield* d.say("b")
    expect(yield* reasonOf(d.say("c"))).toBe("Busy queue")
    yield* d.hold(process)
    expect(yield* reasonOf(d.say("d", process))).toBe("Busy forks")
    yield* d.hold({ session: "second" })
    expect(yield* reasonOf(d.say("e", { session: "third" }))).toBe("Busy turns")
    yield* Effect.andThen(
      d.release,
      Router.use(({ drain }) => drain("1 minute"))
    )
    expect(d.replies()).toHaveLength(4)
    expect(yield* reasonOf(d.say("f"))).toBe("Busy draining")
  }
)

test("bad messages and decisions are refused", {}, function* (d) {
  const messageOf = (saying) => Effect.map(Effect.flip(saying), ({ message }) => message)
  expect(yield* messageOf(d.say(" "))).toBe("The message is empty.")
  expect(yield* messageOf(d.say("a", { agent: "b" }))).toContain('no agent named "b"')
  expect(yield* messageOf(d.say("a", { session: "" }))).toContain("session id")
  expect(yield* messageOf(d.say("a", { caller: () => 1 }))).toContain("must be JSON")
  expect(yield* messageOf(d.say("a", { admission: "steer" }))).toContain("not an Admission")
})

test("debounce joins one sender's burst into one turn", { debounce: "1 second" }, function* (d) {
  for (const text of ["a", "b", "c"]) yield* Effect.andThen(d.say(text), TestClock.adjust("600 millis"))
  yield* d.say("other", { caller: "eve" })
  yield* TestClock.adjust("2 seconds")
  yield* d.idle
  expect(d.replies()).toEqual(["re: a\nb\nc", "re: other"])
  expect(fates(yield* d.read())).toHaveLength(4)
})

test("a burst that never pauses is cut at ten times the debounce", { debounce: "1 second" }, function* (d) {
  for (let count = 0; count < 25; count++) yield* Effect.andThen(d.say("x"), TestClock.adjust("500 millis"))
  yield* Effect.andThen(TestClock.adjust("2 seconds"), d.idle)
  expect(d.replies().map((text) => text.split("\n").length)).toEqual([20, 5])
})

test("cancel stops the turn, and the queue goes on", {}, function* (d, router) {
  yield* d.hold()
  yield* Effect.andThen(d.say("steer", steer), d.say("b"))
  expect(yield* router.cancel(here)).toBe(true)
  yield* d.idle
  expect(d.replies()).toEqual(["re: steer", "re: b"])
  expect(fates(yield* d.read())).toEqual(["message cancelled", "cancel done", "message done", "message done"])
  expect([yield* router.cancel(here), yield* router.cancel({ session: "none" })]).toEqual([false, false])
})

test("quit stops forks too, and records the queue as dropped", {}, function* (d, router) {
  yield* Effect.andThen(d.hold(), d.hold(process))
  yield* d.say("b")
  yield* Effect.andThen(router.quit(here), d.idle)
  expect(d.replies()).toEqual([])
  expect(fates(yield* d.read())).toEqual(["message cancelled", "message cancelled", "message dropped", "cancel done"])
})

test("an answer carries the turn on, to the first address; a cancel withdraws the question", {}, function* (d, router) {
  yield* d.say("pay")
  const asked = yield* d.fake.next
  expect(asked).toMatchObject({ status: "waiting", pending: [{ name: "pay" }] })
  for (const _ of [1, 2]) yield* Effect.andThen(router.answer(asked.pending[0].id, { approved: true }), d.idle)
  expect(yield* d.fake.next).toMatchObject({ content: "re: paid 1", envelope: { chatId: 1 } })
  yield* d.say("pay")
  const { pending } = yield* d.fake.next
  yield* d.idle
  expect(yield* router.cancel(here)).toBe(true)
  yield* d.idle
  expect((yield* Effect.flip(router.answer(pending[0].id, { approved: true }))).message).toContain("cancelled")
  expect([d.paid, d.fake.sent.length]).toEqual([[1], 3])
})

test("a session can be compacted between turns", {}, function* (d) {
  for (const word of ["one", "two", "three"]) yield* Effect.andThen(d.say(word.repeat(300)), d.idle)
  yield* Capstan.compact(here)
  yield* Effect.andThen(d.say("next"), d.idle)
  expect(d.requests.map(({ purpose }) => purpose).slice(3)).toEqual(["summary", "step"])
  expect(d.requests.at(-1).messages[0].content).toContain("Summary of the conversation")
})

it.effect("a queued turn has the services that restore makes of its caller, and none of its submitter's", () => {
  class User extends Context.Service<User, string>()("User") {}
  const d = desk({
    plugins: [
      Plugin.make("who")
        .perTurn(User)
        .buildPrompt("who", () => User)
    ]
  })
  const saying = Effect.provideService(d.say("hi", { caller: "ada" }), User, "eve")
  return Effect.gen(function* () {
    expect((yield* Effect.flip(saying).pipe(d.open())).message).toContain('"restore"')
    const reply = yield* Effect.andThen(saying, d.fake.next).pipe(
      d.open({ restore: (caller) => Layer.succeed(User, caller) })
    )
    expect(reply.content).toBe("re: ada")
  })
})

test("a debounce that is no finite duration is refused", {}, function* (d) {
  for (const debounce of [Infinity, "soon"])
    expect(yield* Effect.flip(d.say("a", { debounce }))).toMatchObject({
      _tag: "InvalidInput",
      message: expect.stringContaining("debounce")
    })
})
