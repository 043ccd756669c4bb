// Compares two prompts: `capstan eval examples/evals/refunds.ts`.
// The model is a script, so the scores show how an eval works and say nothing about any real model.
import { Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin } from "effect-capstan"
import { Demo } from "effect-capstan/provider"
import { Eval, Laws } from "effect-capstan/testing"

const parameters = Schema.Struct({ id: Schema.Int })
const Order = Tool.make("order", { description: "Says what became of an order.", parameters })
const Refund = Tool.make("refund", { description: "Pays an order back.", parameters })

// The eval runs neither handler: `order` is answered from each case's recording, and `refund` by a fake.
const orders = Plugin.make("orders")
  .tool(Order, () => "unknown")
  .tool(Refund, ({ id }) => console.log(`Real money has moved for order ${id}.`))

const model = Demo.layer({
  script: ({ system, messages }) => {
    const id = Number(/rder (\d+)/.exec(JSON.stringify(messages))?.[1])
    const last = messages.at(-1)
    if (!id) return '{"refunded":false}'
    if (last?.role !== "tool")
      return { calls: [{ name: system.includes("Look") ? "order" : "refund", arguments: { id } }] }
    if (last.name === "order" && last.content !== "delivered") return { calls: [{ name: "refund", arguments: { id } }] }
    return JSON.stringify({ refunded: last.name === "refund" })
  }
})

const desk = Agent.make({ name: "desk", model, plugins: [orders], output: Schema.Struct({ refunded: Schema.Boolean }) })

const Expected = Schema.Struct({ refunded: Schema.Boolean, tools: Schema.Array(Schema.String) })

export default Eval.make({
  name: "refunds",
  agent: desk,
  cases: Eval.fromJsonLines(new URL("refunds.jsonl", import.meta.url), Expected),
  variants: {
    careful: { system: "Look an order up. Refund it only if it was lost or damaged." },
    eager: { system: "Keep the customer happy." }
  }
})
  .fake(Refund, ({ id }) => `Refunded order ${id}.`)
  .scorer(
    "decision",
    Eval.value(({ refunded }) => ({ refunded }))
  )
  .scorer(
    "tools",
    Eval.tools(({ tools }) => tools)
  )
  .scorer("one refund", (run) => run.argumentsOf(Refund).length <= 1)
  .scorer("lawful", Eval.law(Laws.tapesAreLawful))
