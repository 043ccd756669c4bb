/** From an agent to a bug, found and fixed. Run it with Vitest. */
import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Laws, Test } from "effect-capstan/testing"

const Refund = Tool.make("refund", { parameters: Schema.Struct({ price: Schema.Natural, items: Schema.Natural }) })

const desk = (isLarge: (refund: Tool.Parameters<typeof Refund>) => boolean) => {
  const refunds = Plugin.make("refunds")
    .tool(Refund, ({ price, items }) => `Refunded ${price * items}.`)
    .guard("large", (call) => (call.isCallTo(Refund) && isLarge(call.arguments) ? Verdict.ask("Large") : Verdict.allow))
  return [Agent.make({ name: "desk", plugins: [refunds] })]
}

const approved = Test.law("no refund over 100 without approval", (run) =>
  run.callsTo(Refund).every((call) => call.approved || call.arguments.price * call.arguments.items <= 100)
)
const laws = [...Laws.all, approved]

it.effect("a guard that looks only at the price is caught", () =>
  Effect.gen(function* () {
    const broken = yield* Effect.flip(Test.check({ agents: desk(({ price }) => price > 100), laws }))
    console.log(broken.message)
    expect(broken.law).toBe(approved.name)
  })
)

it.effect("one that looks at the total holds, whatever the model does", () =>
  Test.check({ agents: desk(({ price, items }) => price * items > 100), laws }, { runs: 40 })
)
