/** The agents: triage greets a customer, billing refunds, and a third sums a conversation up for the staff. */
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Orders } from "./Orders.ts"
import { Customer } from "./users.ts"

const ListOrders = Tool.make("list_orders", {
  description: "Lists the customer's orders, with what has been refunded."
}).annotate(Tool.Readonly, true)

export const Refund = Tool.make("refund", {
  description: "Refunds all or part of an order, in whole dollars.",
  parameters: Schema.Struct({ order: Schema.Int, amount: Schema.Int.check(Schema.isGreaterThan(0)) }),
  success: Schema.String
}).annotate(Tool.Idempotent, true)

const myOrders = Effect.gen(function* () {
  return yield* (yield* Orders).of(yield* Customer)
})

const orders = Plugin.make("orders")
  .perTurn(Customer)
  .tool(ListOrders, () => myOrders)

const refunds = Plugin.make("refunds")
  .perTurn(Customer)
  .tool(Refund, ({ order, amount }, { toolCallId, preliminary }) =>
    Effect.gen(function* () {
      yield* preliminary("Contacting the bank…")
      // After a crash an idempotent tool runs again, with the same call id.
      yield* (yield* Orders).refund(yield* Customer, { key: toolCallId!, order, amount })
      return `Refunded $${amount} on order ${order}.`
    })
  )
  // The rule looks at the order's price, so that many small refunds cannot get round it.
  .guard("costly-order", (action) =>
    Effect.gen(function* () {
      if (!action.isCallTo(Refund)) return Verdict.allow
      const order = (yield* myOrders).find(({ id }) => id === action.arguments.order)
      if (!order) return Verdict.deny("The customer has no such order.")
      if (order.price <= 100) return Verdict.allow
      return Verdict.ask(`${order.item}, bought for $${order.price}`, { expiresIn: "2 days", outlastsMessages: true })
    })
  )

const billing = Agent.make({
  name: "billing",
  description: "Refunds and payments.",
  system: "You handle refunds. Look the order up first. The staff approve refunds on orders over $100.",
  plugins: [orders, refunds],
  handoffs: ["triage"],
  limits: { attachmentTurns: 4 }
})

export const triage = Agent.make({
  name: "triage",
  description: "Questions about orders and deliveries.",
  system: "You answer questions about orders. Hand anything about money to billing.",
  plugins: [orders],
  handoffs: [billing],
  // This budget also binds billing, after a handoff.
  budget: { steps: 12, time: "2 minutes" },
  limits: { attachmentTurns: 4 }
})

export const summariser = Agent.make({
  name: "summariser",
  system: "You sum up a customer's conversation for the staff.",
  output: Schema.Struct({ summary: Schema.String, mood: Schema.Literals(["calm", "upset"]) })
})

export const agents = [triage, billing, summariser]
