/** A quick share of the planted bugs. `npm run bench:planted` checks them all, with their twins. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { Laws, Test } from "effect-capstan/testing"
import { desk, over, Refund } from "./bank.ts"
import { planted } from "./planted.ts"

it.effect.each([
  ["a refund twice over", 9],
  ["a guard that minds letter case", 5],
  ["the current user in a variable", 12],
  ["a cancel between a debit and its credit", 7],
  ["a retry of a payment whose response was lost", 6]
])("%j is found with no hints, in a few lines of plain data, and its twin passes", ([name, lines]) =>
  Effect.gen(function* () {
    const { law, run } = yield* Effect.flip(Test.check(planted[name](true)))
    expect(law).toBe("the rule")
    expect(Test.transcript(run).split("\n").filter(Boolean).length).toBeLessThanOrEqual(lines)
    const saved = JSON.parse(JSON.stringify(run.scenario))
    expect((yield* Effect.flip(Test.simulate(planted[name](true), saved))).message).toContain(Test.transcript(run))
    yield* Test.simulate(planted[name](false), saved)
    yield* Test.check(planted[name](false), { runs: 20 })
  })
)

it.effect("with concurrent: false, no turn meets another", () =>
  Test.check(planted["the current user in a variable"](true), { concurrent: false, runs: 40 })
)

it.effect("a check reports what it reached, and warns of a tool that never ran", () => {
  const Picky = Tool.make("picky", { parameters: Schema.Struct({ n: Schema.Finite }) })
  const closed = Plugin.make("closed")
    .tool(Picky, () => "")
    .beforeToolCall("spoil", ({ name }) => (name === "picky" ? { action: "proceed", arguments: {} } : undefined))
  const logs = []
  return Effect.gen(function* () {
    const asks = Test.sometimes("a refund is approved", (run) => run.callsTo(Refund).some(({ approved }) => approved))
    const report = yield* Test.check({ ...desk(over(100), closed), laws: [...Laws.all, asks] }, { runs: 40 })
    const { ran, denied, asked } = report.tools["orders.refund"]
    const reached = [
      ran,
      denied,
      asked,
      report.guards["limit/large"].ask,
      report.sometimes[asks.name],
      report.tools.picky.failed,
      Object.keys(report.faults).length
    ]
    expect(reached.filter((count) => !(count > 0))).toEqual([])
    expect(logs).toEqual([expect.stringContaining('The handler of "picky" never ran in 40 runs')])
  }).pipe(Effect.provide(Logger.layer([Logger.make(({ message }) => void logs.push(String(message)))])))
})

it.effect("a case that no run reaches fails the check", () =>
  Effect.map(
    Effect.flip(Test.check({ ...desk(), laws: [Test.sometimes("pigs fly", () => false)] }, { runs: 3 })),
    ({ message }) => expect(message).toMatch(/No run reached the case "pigs fly"[^]*tool orders.refund: \d+ ran/)
  )
)

it.effect("a check calls the tools of the agents that the conversation is handed to", () => {
  const vault = Plugin.make("vault").tool(Tool.make("open"), () => "Open.")
  const agents = [
    Agent.make({ name: "first", handoffs: ["second"] }),
    Agent.make({ name: "second", handoffs: ["third"] }),
    Agent.make({ name: "third", handoffs: ["first"], plugins: [vault] })
  ]
  const shut = Test.law("it stays shut", ({ calls }) => calls.every(({ name }) => name !== "open"))
  return Effect.map(Effect.flip(Test.check({ agents, laws: [shut] })), ({ law }) => expect(law).toBe(shut.name))
})

it.effect("a saved scenario with no version has its crash at the same write as ever", () =>
  Effect.gen(function* () {
    // Its writes: the key, the prompt, the reply, the intent, the result, the answer and the end.
    const turns = [{ envelope: "Refund", replies: [Test.call(Refund, { amount: 1 })] }]
    expect((yield* Test.simulate(desk(), { turns })).writes).toBe(7)
    const crashed = (at) => Test.simulate(desk(), { turns, faults: [{ kind: "crash", at, when: "after" }] })
    expect([(yield* crashed(2)).calls.length, (yield* crashed(3)).calls.length]).toEqual([1, 0])
  })
)

it.effect("work that loops for ever with no wait breaks a law, and does not hang the check", () => {
  const forgetful = Effect.map(MemoryTapeStore.make, (store) => ({
    ...store,
    append: (lease, entries) => store.append(lease, entries)
  }))
  const subject = { ...desk(), store: Layer.effect(TapeStore, forgetful), laws: [Laws.nothingIsStuck] }
  return Effect.map(
    Effect.flip(Test.simulate(subject, { turns: [{ envelope: "Hi", router: "follow_up" }] })),
    ({ law }) => expect(law).toBe(Laws.nothingIsStuck.name)
  )
})
