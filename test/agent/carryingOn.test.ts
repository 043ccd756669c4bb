import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Latch, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { Approvals, Approver } from "effect-capstan/agent"
import { StoreError } from "effect-capstan/core"
import { ToolCall } from "effect-capstan/stage"
import { Tapes } from "effect-capstan/tape"
import { Test } from "effect-capstan/testing"
import { call, dyingAfter, results } from "../harness.ts"
import { asking, bank, household, named, start, team } from "./family.ts"

const Work = Tool.make("work")
const pay = call("pay", { amount: 1 })

/** Starts the child again whenever that has not worked, as a real model does. */
const persistent = (request) => (results(request).at(-1)?.status === "ok" ? undefined : start("kid"))

it.effect("an agent that a guard runs to judge a start is not taken for the child", () => {
  const judge = named("judge")
  const judging = Plugin.make("judging").guard("ask", () => Effect.as(judge.run("Safe?"), Verdict.allow), {
    on: ["child"]
  })
  const root = named("root", team("team", named("kid")))
  const { open } = household(
    { root: [start("kid")], kid: ["Did it"], judge: [] },
    { agents: [root, judge], plugins: [judging] }
  )
  return Effect.map(root.run("hi"), (answer) => expect(answer).toBe("Did it")).pipe(open())
})

it.effect("a denial at the root stands, though an Approver then allows the child's call", () =>
  Effect.gen(function* () {
    const { done, plugin } = bank()
    const root = named("root", team("team", named("kid", plugin)))
    const scripts = { root: [start("kid")], kid: [[pay, call("pay", { amount: 2 })]] }
    const { open, onStore } = household(scripts, { agents: [root], plugins: [asking] })
    const { pending } = yield* Effect.flip(root.run("hi")).pipe(open())
    const late = Layer.succeed(Approver, ({ id }) =>
      Effect.as(onStore(Approvals.answer(id, { approved: false })), true)
    )
    const { output } = yield* Capstan.approve(pending[0].id).pipe(open({ host: [late] }))
    expect([output, done]).toEqual(["paid 1, A person denied this.", [1]])
  })
)

it.effect("a retry carries on a child whose store failed once", () => {
  const { done, plugin } = bank()
  const root = named("root", team("team", named("kid", plugin)))
  let failures = 1
  const wrap = (store) => ({
    ...store,
    append: (lease, entries, consume) =>
      done.length > 0 && entries.some(({ kind }) => kind === "model_call") && failures-- > 0
        ? Effect.fail(new StoreError({ reason: "io", message: "Busy" }))
        : store.append(lease, entries, consume)
  })
  return Effect.gen(function* () {
    const answer = yield* Effect.retry(root.run("hi", { key: "k" }), { times: 1 })
    expect([answer, done]).toEqual(["paid 1", [1]])
  }).pipe(household({ root: persistent, kid: [pay] }, { agents: [root] }).open({ wrap }))
})

const stalling = () => {
  const { done, plugin } = bank()
  const root = named("root", team("one", named("kid", team("two", named("grand", plugin)))))
  const stalled = Deferred.makeUnsafe()
  const stall = Stream.fromEffect(Effect.andThen(Deferred.succeed(stalled, undefined), Effect.never))
  const grand = (_, step) => (step === 0 ? pay : Deferred.isDoneUnsafe(stalled) ? undefined : stall)
  const home = household({ root: persistent, kid: [start("grand")], grand }, { agents: [root] })
  const run = root.run("hi", { session: "s", key: "k" })
  return { ...home, done, root, run, stopped: Effect.race(run, Deferred.await(stalled)).pipe(home.open()) }
}

it.effect("a retry carries on the children that a timeout stopped", () =>
  Effect.gen(function* () {
    const { stopped, run, open, done, onStore } = stalling()
    yield* stopped
    expect([yield* run.pipe(open()), done]).toEqual(["paid 1", [1]])
    for (const { session } of yield* onStore(Tapes.list("default")))
      expect((yield* onStore(Tapes.verify({ namespace: "default", session }))).violations).toEqual([])
  })
)

it.effect("a new message cancels the call of a child that was stopped", () =>
  Effect.gen(function* () {
    const { stopped, root, open, requestsOf } = stalling()
    yield* stopped
    yield* root.run("Again", { session: "s" }).pipe(open())
    expect(results(requestsOf("root")[1])).toMatchObject([{ status: "cancelled" }])
  })
)

it.effect("a child whose model has no price is carried on once it has one, and that replays", () =>
  Effect.gen(function* () {
    const kid = Agent.make({ name: "kid", system: "kid", budget: { money: 1 } })
    const root = named("root", team("team", kid))
    const { open, read } = household({ root: [start("kid")], kid: ["Did it"] }, { agents: [root] })
    const run = root.run("hi", { session: "s", key: "k" })
    expect((yield* Effect.flip(run).pipe(open())).message).toContain("has no price")
    expect(yield* run.pipe(open({ prices: { "test:model": { input: 1, output: 1 } } }))).toBe("Did it")
    expect(yield* Test.replay({ agents: [root] }, yield* read("s"))).toEqual({ turns: 1, requests: 2 })
  })
)

it.effect("a copy of a crashed parent does not start its child afresh", () =>
  Effect.gen(function* () {
    const { done, plugin } = bank()
    const root = named("root", team("team", named("kid", plugin)))
    const { open, onStore } = household({ root: [start("kid")], kid: [pay] }, { agents: [root] })
    const wrap = dyingAfter(({ message }) => message?.content === "paid 1")
    yield* Effect.flip(root.run("hi", { session: "s" })).pipe(open({ wrap }))
    yield* onStore(Tapes.archive({ namespace: "default", session: "s" }, { as: "copy" }))
    const answer = yield* root.resume({ session: "copy" }).pipe(open())
    expect(done).toEqual([1])
    expect(answer).toMatch(/had begun this.* "s\//)
  })
)

it.effect("running out of time cuts short no call that has begun", () => {
  const isLate = Latch.makeUnsafe()
  const Wait = Tool.make("wait")
  const tools = Plugin.make("tools")
    .tool(Wait, () => Effect.andThen(isLate.await, Effect.as(Effect.replicateEffect(Effect.yieldNow, 50), "whole")))
    .tool(Work, () => Effect.andThen(TestClock.adjust("2 minutes"), isLate.open))
  const root = Agent.make({
    name: "root",
    system: "root",
    plugins: [tools],
    budget: { time: "1 minute" },
    limits: { concurrency: 2 }
  })
  const { open, read } = household({ root: [[call("wait"), call("work"), call("work")]] }, { agents: [root] })
  return Effect.gen(function* () {
    expect(yield* Effect.flip(root.run("hi", { session: "s" }))).toMatchObject({ reason: "time" })
    const statuses = (yield* read("s")).flatMap(({ message }) =>
      message?.role === "tool" ? `${message.name} ${message.status}` : []
    )
    expect(statuses).toEqual(["work ok", "wait ok", "work cancelled"])
  }).pipe(open())
})

it.effect("time is checked before a call that code makes", () => {
  const { done, plugin } = bank()
  const late = plugin.tool(Work, () =>
    Effect.andThen(TestClock.adjust("2 minutes"), ToolCall.invoke("pay", { amount: 1 }))
  )
  const root = Agent.make({ name: "root", system: "root", plugins: [late], budget: { time: "1 minute" } })
  return Effect.map(Effect.flip(root.run("hi")), ({ reason }) => expect([reason, done]).toEqual(["time", []])).pipe(
    household({ root: [call("work")] }, { agents: [root] }).open()
  )
})

it.effect("start-up refuses rights that are one text, and not a list", () => {
  const { open } = household({}, { agents: [Agent.make({ name: "root", rights: "fs.*" })] })
  return Effect.map(Effect.flip(Effect.void.pipe(open())), ({ message }) => expect(message).toContain("must be a list"))
})

it.effect("a turn whose child was stopped and carried on replays", () =>
  Effect.gen(function* () {
    const { stopped, run, open, read, root } = stalling()
    yield* stopped
    yield* run.pipe(open())
    expect(yield* Test.replay({ agents: [root] }, yield* read("s"))).toEqual({ turns: 1, requests: 2 })
  })
)
