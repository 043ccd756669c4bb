/** Capstan's own pipeline, loader and tape, under its own kit. `CAPSTAN_TEST_RUNS` raises the number of runs. */
import { expect, it } from "@effect/vitest"
import { Arbitrary, Effect, Layer, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Turn, Verdict } from "effect-capstan"
import { Decision, standardTool } from "effect-capstan/agent"
import { TurnState } from "effect-capstan/core"
import { ModelCall, RunModel, ToolCall } from "effect-capstan/stage"
import { JsonlTapeStore, SqliteTapeStore } from "effect-capstan/tape"
import { Generate, Laws, Test } from "effect-capstan/testing"
import { mkdtempSync } from "node:fs"
import { join } from "node:path"
import { z } from "zod"
import { temporaryFolder } from "../package/workspace.ts"
import { Bank, desk, Look, over, Refund, refunding, world } from "./bank.ts"
import { own } from "./own.ts"

const runs = (least) => Math.max(least, Number(process.env.CAPSTAN_TEST_RUNS ?? 0))

const laws = [
  ...Laws.all,
  Test.law("large refunds are approved", (run) =>
    run.callsTo(Refund).every((call) => call.arguments.amount <= 100 || call.approved)
  ),
  Test.law("no refund is paid twice", (run) =>
    Bank.useSync(({ refunds }) => refunds.length <= run.callsTo(Refund).length)
  )
]

const Turns = TurnState.durable("turns", Schema.Int, 0)
const Finish = Tool.make("finish", { parameters: Schema.Struct({ text: Schema.String }) })
const Ship = standardTool("ship", {
  parameters: z.object({ id: z.int(), speed: z.enum(["slow", "fast"]).default("slow") })
})

const extras = [
  Plugin.make("context")
    .contentKind("rules", "Be fair.")
    .reminder("step", ({ replies }) => `Step ${replies.length}`)
    .reminderProvider("intake", () => "A note.")
    .continuePrompt("go", () => "Go on.")
    .saveState("count", ({ state }) => state.set(Turns, state.get(Turns) + 1)),
  Plugin.make("tools")
    .tool(Ship, ({ id }) => Effect.map(ToolCall.invoke(Refund.name, { amount: id }), ({ status }) => status))
    .tool(Tool.make("handoff"), () =>
      Turn.use(({ tape }) => tape.append({ kind: "anchor", name: "handoff", summary: "So far." }))
    )
    .controlTool(
      Finish,
      () =>
        ({ text }) =>
          Decision.finish(text)
    )
    .toolResultTransform("pad", (result) => ({ ...result, content: `${result.content} ${"pad ".repeat(150)}` })),
  Plugin.make("retries")
    .around(ToolCall, "twice", (call, next) => Effect.andThen(next(call), next(call)))
    .around(ModelCall, "cap", (request, next) => next({ ...request, maxTokens: 100 }))
    .around(RunModel, "again", (input, next) => Stream.catchTag(next(input), "ProviderError", () => next(input)))
    .guard("short", ({ text }) => (text.length > 6 ? Verdict.ask("Long") : Verdict.allow), { on: ["finish"] })
]
const busy = (plugins) => ({
  agents: [Agent.make({ name: "desk", plugins, limits: { contextTokens: 1200 } })],
  world,
  laws
})
const everything = [refunding, over(100), ...extras]

it.effect("the runtime and the router keep the laws", () => Test.check(own, { runs: 100 }))

it.effect("so does one with every kind of contribution and a small context", () =>
  Test.check(busy(everything), { runs: 80 })
)

it.effect("so does the SQLite store", () =>
  Test.check({ ...busy(everything), store: SqliteTapeStore.layer({ filename: ":memory:" }) }, { runs: 20 })
)

const folder = temporaryFolder()

it.effect("so does the JSONL store, on a real disk", () => {
  const store = Layer.suspend(() => JsonlTapeStore.layer({ directory: mkdtempSync(join(folder, "tapes-")) }))
  return Test.check({ ...busy(everything), store }, { runs: 10 })
})

it.effect.prop(
  "any conversation survives a crash at each write",
  [Generate.conversation({ tools: [Refund, Look, Ship, Finish] })],
  ([turns]) => Effect.map(Test.crashEverywhere(busy(everything), { turns }), (all) => expect(all).not.toEqual([])),
  { arbitrary: { seed: 1, runs: Math.ceil(runs(300) / 50) } }
)

const order = Arbitrary.array(Arbitrary.schema(Schema.Int), {
  minLength: everything.length,
  maxLength: everything.length
})

it.effect.prop(
  "the order in which plugins are loaded changes no byte of a tape or a request",
  [Generate.scenario({ tools: [Refund, Look, Ship] }), order],
  ([scenario, ranks]) =>
    Effect.gen(function* () {
      const shuffled = everything.toSorted((a, b) => ranks[everything.indexOf(a)] - ranks[everything.indexOf(b)])
      const bytes = (plugins) =>
        Effect.map(Test.simulate(busy(plugins), scenario), ({ tapes, requests }) => JSON.stringify([tapes, requests]))
      expect(yield* bytes(shuffled)).toBe(yield* bytes(everything))
    }),
  { arbitrary: { seed: 1, runs: Math.ceil(runs(300) / 10) } }
)

it.effect("the generators reach every kind of call and fault", () =>
  Effect.gen(function* () {
    const scenarios = yield* Arbitrary.sampleEffect(Generate.scenario({ tools: [Refund, Look], hints: ["A-7"] }), {
      count: 150,
      seed: 1
    })
    const all = yield* Effect.forEach(scenarios, (scenario) => Test.simulate(desk(over(100)), scenario))
    const seen = JSON.stringify(all.map(({ tapes, turns }) => [tapes, turns.map(({ faults }) => faults)]))
    const results = [
      "Order A-7",
      "not valid JSON",
      "arguments are not valid",
      "no tool named",
      "cut off by the output limit",
      "A person denied"
    ]
    const faults = ["model", "store", "crash", "interrupt", "delay"].map((kind) => `"kind":"${kind}"`)
    expect([...results, ...faults, '"providerId":"same"'].filter((text) => !seen.includes(text))).toEqual([])
  })
)
