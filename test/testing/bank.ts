import { Context, Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"

export const Bank = Context.Service("Bank")
export const world = Layer.sync(Bank, () => ({ refunds: [] }))

export const Refund = Tool.make("orders.refund", { parameters: Schema.Struct({ amount: Schema.Finite }) })
export const Look = Tool.make("orders.look", { parameters: Schema.Struct({ id: Schema.String }) }).annotate(
  Tool.Readonly,
  true
)

export const refunding = Plugin.make("orders")
  .tool(Refund, ({ amount }) =>
    Effect.delay(
      Bank.useSync(({ refunds }) => refunds.push(amount)),
      5
    )
  )
  .tool(Look, ({ id }) => `Order ${id}`)

export const over = (limit) =>
  Plugin.make("limit").guard("large", (action) =>
    action.isCallTo(Refund) && action.arguments.amount > limit ? Verdict.ask("Large") : Verdict.allow
  )

/** An order desk with these plugins beside its tools. */
export const desk = (...plugins) => ({
  agents: [Agent.make({ name: "desk", plugins: [refunding, ...plugins] })],
  world
})
