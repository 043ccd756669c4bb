import { strictEqual } from "node:assert"
import type { Benchmark } from "../Benchmark.ts"
import { meanCpuMillis } from "../cpu.ts"

const TURNS = 3000

/** The turns of one scenario. */
const SCENARIO = 3

export const simulation: Benchmark = {
  title: "simulated two-step turns in a second of CPU: in one test runtime, and in scenarios with every law checked",
  unit: "turns/s",
  better: "higher",
  subjects: ["layer", "scenario"],
  rivals: [],
  ratios: { simulation: { subject: "layer", target: 2000 }, simulationWithLaws: { subject: "scenario", target: 2000 } },
  measure: async (subject) => {
    const [Effect, Schema, Tool] = await Promise.all([
      import("effect/Effect"),
      import("effect/Schema"),
      import("effect/ai/Tool")
    ])
    const { Agent, Plugin, Verdict } = await import("../../src/index.ts")
    const { Test } = await import("../../src/testing/index.ts")
    const Add = Tool.make("add", { parameters: Schema.Struct({ a: Schema.Finite, b: Schema.Finite }) })
    let sum = 0
    const plugin = Plugin.make("bench")
      .tool(Add, ({ a, b }) => (sum += a + b))
      .guard("all", () => Verdict.allow)
    const agent = Agent.make({ name: "adder", plugins: [plugin] })
    const adding = Test.call(Add, { a: 1, b: 2 })

    const inOneRuntime = Effect.replicateEffect(agent.run("Add"), TURNS, { discard: true }).pipe(
      Effect.provide(
        Test.layer({ agents: [agent], script: ({ messages }) => (messages.length === 1 ? adding : "Done.") })
      )
    )
    const turns = Array.from({ length: SCENARIO }, () => ({ envelope: "Add", replies: [adding] }))
    const inScenarios = Effect.replicateEffect(Test.simulate({ agents: [agent] }, { turns }), TURNS / SCENARIO, {
      discard: true
    })
    const work = () => (subject === "layer" ? Effect.runPromise(inOneRuntime) : Effect.runPromise(inScenarios))

    await work() // Warms up.
    const millis = await meanCpuMillis(1, work)
    strictEqual(sum, 2 * TURNS * 3)
    return (1000 * TURNS) / millis
  }
}
