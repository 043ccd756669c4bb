import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Tool } from "effect/ai"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin } from "effect-capstan"
import { Approver } from "effect-capstan/agent"
import { ModelCall } from "effect-capstan/stage"
import { call, reply } from "../harness.ts"
import { asking, bank, household, named, start, team } from "./family.ts"

const forEver = (_, step) => call("echo", { text: `${step}` })
const rootWith = (budget, ...plugins) => Agent.make({ name: "root", system: "root", plugins, budget })
const using = (usage, step) => Stream.make({ ...reply([call("echo", { text: `${step}` })], "tool_calls"), usage })
const prices = { "test:model": { input: 100_000, output: 500_000, cacheRead: 10_000 } }

it.effect.each([
  ["steps", { steps: 7 }, 7],
  ["tokens", { tokens: 60 }, 5],
  ["money", { money: 8 }, 4]
])("one budget of %s covers a parent and its children", ([reason, budget, calls]) => {
  const root = rootWith(budget, team("team", named("kid", bank().plugin)))
  const kids = reason === "steps" ? [start("kid", "a"), start("kid", "b"), start("kid", "c")] : [start("kid")]
  const { open, requests } = household({ root: [kids], kid: forEver }, { agents: [root], prices })
  return Effect.gen(function* () {
    const run = Effect.flip(root.run("hi", { key: "k" }))
    // A retry in another process finds the budget as it was left.
    for (const error of [yield* run.pipe(open()), yield* run.pipe(open())])
      expect(error).toMatchObject({ _tag: "LimitError", reason, message: expect.stringContaining(`budget.${reason}`) })
    expect(requests).toHaveLength(calls)
  })
})

it.effect("a child's own budget narrows its parent's, which goes on", () => {
  const kid = Agent.make({ name: "kid", system: "kid", plugins: [bank().plugin], budget: { steps: 2 } })
  const root = rootWith({}, team("team", kid))
  return Effect.map(root.run("hi"), (answer) =>
    expect(answer).toContain('Agent "kid" did not finish within 2 steps')
  ).pipe(household({ root: [start("kid")], kid: forEver }, { agents: [root] }).open())
})

it.effect("an agent that starts itself stops at the default depth", () => {
  const root = named("root", "self")
  const { open, requests } = household({ root: [start("root")] }, { agents: [root], plugins: [team("self", root)] })
  return Effect.gen(function* () {
    expect(yield* root.run("hi")).toContain("only 4 levels of children")
    expect(requests).toHaveLength(10)
  }).pipe(open())
})

it.effect("cost is totalled over the tree, with cached tokens at their own price, and is unknown with no price", () =>
  Effect.gen(function* () {
    const root = rootWith({}, team("team", named("kid", bank().plugin)))
    const kid = [using({ inputTokens: 100, outputTokens: 0, cacheReadTokens: 90 }, 0)]
    const { open } = household({ root: [start("kid")], kid }, { agents: [root] })
    expect((yield* root.processInbound("hi").pipe(open({ prices }))).cost).toBeCloseTo(3 * 2 + 1 + 0.9)
    expect((yield* root.processInbound({ content: "hi", session: "t" }).pipe(open())).cost).toBeNull()
  })
)

it.effect("an unknown price or usage is not zero", () =>
  Effect.gen(function* () {
    const unreported = (_, step) => using({ inputTokens: null, outputTokens: null }, step)
    const fail = (budget, options) => {
      const root = rootWith(budget, bank().plugin)
      const { open, requests } = household({ root: unreported }, { agents: [root], ...options })
      return Effect.map(Effect.flip(root.run("hi")).pipe(open()), (error) => [
        error.reason ?? error.message,
        requests.length
      ])
    }
    expect(yield* fail({ money: 5 })).toEqual([expect.stringContaining('"test:model" has no price'), 0])
    expect(yield* fail({ money: 5 }, { prices })).toEqual(["money", 1])
    expect(yield* fail({ tokens: 50 })).toEqual(["tokens", 1])
  })
)

it.effect("time is checked before a child's tool call, and is kept across attempts", () =>
  Effect.gen(function* () {
    const { done, plugin } = bank()
    const root = rootWith({ time: "1 minute" }, team("team", named("kid", plugin)))
    const slow = (_, step) =>
      Stream.fromEffect(Effect.as(TestClock.adjust("25 seconds"), reply([call("echo", { text: `${step}` })])))
    const { open, requests } = household({ root: [start("kid")], kid: slow }, { agents: [root] })
    const run = Effect.flip(root.run("hi", { key: "k" })).pipe(open())
    expect([(yield* run).reason, (yield* run).reason, done, requests.length]).toEqual(["time", "time", ["0", "1"], 4])
  })
)

it.effect("waiting for a person takes no time, in line or not", () =>
  Effect.gen(function* () {
    const root = rootWith({ time: "1 minute" }, team("team", named("kid", bank().plugin)))
    const { open } = household(
      { root: [start("kid")], kid: [call("pay", { amount: 1 })] },
      { agents: [root], plugins: [asking] }
    )
    const slow = Layer.succeed(Approver, () => Effect.as(TestClock.adjust("1 day"), true))
    expect(yield* root.run("hi").pipe(open({ host: [slow] }))).toBe("paid 1")
    const { pending } = yield* Effect.flip(root.run("hi")).pipe(open())
    yield* TestClock.adjust("1 day")
    expect(yield* Capstan.approve(pending[0].id).pipe(open())).toMatchObject({ output: "paid 1" })
  })
)

it.effect("a plugin's own model calls are counted and checked", () => {
  const ask = Stream.runDrain(ModelCall.run({ purpose: "step", system: "judge", messages: [], tools: [] }))
  const root = rootWith(
    { tokens: 40 },
    Plugin.make("judge").tool(Tool.make("judge"), () => Effect.forever(ask))
  )
  const { open, requestsOf } = household({ root: [call("judge")], judge: [] }, { agents: [root] })
  return Effect.gen(function* () {
    const events = yield* Stream.runCollect(Stream.ignore(root.stream("hi")))
    expect(events.at(-1)).toMatchObject({ error: { reason: "tokens" }, usage: { inputTokens: 40 } })
    expect(requestsOf("judge")).toHaveLength(3)
  }).pipe(open())
})

it.effect.each([
  [{ budget: { steps: 0 } }, "budget.steps to 0"],
  [{ budget: { cost: 5 } }, "budget.cost, which is none of"],
  [{ budget: { depth: -1 } }, "budget.depth to -1"],
  [{ budget: { money: NaN } }, "budget.money to NaN"],
  [{ budget: { time: "soon" } }, 'budget.time to "soon"'],
  [{ prices: { m: { input: 1 } } }, 'The price of "m"']
])("start-up refuses %j", ([{ budget, prices }, message]) =>
  Effect.map(Effect.flip(Effect.void.pipe(household({}, { agents: [rootWith(budget)], prices }).open())), (error) =>
    expect(error.message).toContain(message)
  )
)
