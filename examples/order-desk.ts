/**
 * An order desk: two tools over a service, a hook, and a guard that no model can talk its way past.
 *
 * `npm start` runs it. With a provider's key in the environment, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, that
 * model answers. With none, a scripted one does, and everything else is just as real.
 */
import { Console, Context, Effect, Layer, Option, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { type StreamEvent, textOf } from "effect-capstan/core"
import { Demo, Providers } from "effect-capstan/provider"
import { readTape, SqliteTapeStore } from "effect-capstan/tape"

// 1. Your own service. It knows nothing of agents.

const Order = Schema.Struct({
  id: Schema.Int,
  item: Schema.String,
  dollars: Schema.Finite,
  status: Schema.Literals(["open", "cancelled"])
})

class NoSuchOrder extends Schema.TaggedError<NoSuchOrder>()("NoSuchOrder", { id: Schema.Int }) {}

class Orders extends Context.Service<Orders>()("Orders", {
  make: Effect.sync(() => {
    const orders = new Map<number, typeof Order.Type>([
      [7, { id: 7, item: "kettle", dollars: 40, status: "open" }],
      [8, { id: 8, item: "espresso machine", dollars: 650, status: "open" }]
    ])
    const find = Effect.fn("Orders.find")(function* (id: number) {
      return orders.get(id) ?? (yield* new NoSuchOrder({ id }))
    })
    const cancel = Effect.fn("Orders.cancel")(function* (id: number) {
      orders.set(id, { ...(yield* find(id)), status: "cancelled" })
      return yield* find(id)
    })
    return { all: Effect.sync(() => [...orders.values()]), find, cancel }
  })
}) {
  static readonly layer = Layer.effect(Orders, Orders.make)
}

// 2. Tools are those of effect/ai. Arguments are validated before a guard or a handler sees them.

const ListOrders = Tool.make("orders.list", {
  description: "List the customer's orders.",
  success: Schema.Array(Order)
}).annotate(Tool.Readonly, true)

const CancelOrder = Tool.make("orders.cancel", {
  description: "Cancel an order, and refund it.",
  parameters: Schema.Struct({ id: Schema.Int }),
  success: Order,
  failure: NoSuchOrder
})

// 3. A plugin joins them. Take away `provide`, and this file no longer compiles.
//    A guard judges each call before it runs. One that fails, as this does for an unknown order, denies.

const orders = Plugin.make("orders")
  .provide(Orders, Orders.layer)
  .tool(ListOrders, () => Orders.use((orders) => orders.all))
  .tool(CancelOrder, ({ id }) => Orders.use((orders) => orders.cancel(id)))
  .afterToolCall("audit", (call, { status }) => Console.log(`  audit    ${call.name}: ${status}`))
  .guard("refund-limit", (action) =>
    Effect.gen(function* () {
      if (!action.isCallTo(CancelOrder)) return Verdict.allow
      const { dollars } = yield* Orders.use((orders) => orders.find(action.arguments.id))
      return dollars > 100 ? Verdict.deny("A refund over $100 needs a manager.") : Verdict.allow
    })
  )

const desk = Agent.make({
  name: "order-desk",
  system: "You run a shop's order desk. Do what the customer asks with your tools, then say briefly what happened.",
  plugins: [orders]
})

// 4. The model and the store are Layers, like anything else.

const script = [
  { calls: [{ name: "orders.list" }] },
  { calls: [{ name: "orders.cancel", arguments: { id: 7 } }] },
  { calls: [{ name: "orders.cancel", arguments: { id: 8 } }] },
  "Your kettle is cancelled, and $40 is on its way back. The espresso machine needs a manager's approval."
]

const ModelLive = Layer.unwrap(
  Effect.gen(function* () {
    const found = yield* Providers.detect
    if (Option.isNone(found)) {
      yield* Console.log("No provider key is set, so the model's replies are scripted. The rest is real.\n")
      return Demo.layer({ script })
    }
    yield* Console.log(`Using ${found.value.model}, with the key in ${found.value.variable}.\n`)
    return Providers.layer(found.value.model)
  })
)

const filename = ".capstan-data/order-desk.db"

const Live = Capstan.layer({ agents: [desk] }).pipe(Layer.provide([ModelLive, SqliteTapeStore.layer({ filename })]))

// 5. One turn. `desk.run(text)` would give just the answer; `stream` tells how it came about.

const narrate = (event: StreamEvent) => {
  switch (event.kind) {
    case "tool_call":
      return Console.log(`\n  call     ${event.name} ${JSON.stringify(event.arguments)}`)
    case "tool_result":
      return Console.log(`  result   ${textOf(event.content)}`)
    case "final":
      return event.status === "done" ? Console.log(`\nDesk:      ${event.text}`) : Effect.void
    default:
      return Effect.void
  }
}

const program = Effect.gen(function* () {
  const content = "Please cancel my kettle and my espresso machine."
  const tape = { namespace: process.cwd(), session: crypto.randomUUID().slice(0, 8) }

  yield* Console.log(`Customer:  ${content}`)
  yield* Stream.runForEach(desk.stream({ content, session: tape.session }, { namespace: tape.namespace }), narrate)

  const now = yield* Orders.use((orders) => orders.all)
  yield* Console.log(`\nOrders now: ${now.map(({ item, status }) => `${item} ${status}`).join(", ")}.`)
  yield* Console.log(`The session's tape has ${(yield* readTape(tape)).length} entries. Read them with:`)
  yield* Console.log(`  npm start -- tape show ${tape.session} --store sqlite:${filename}`)
})

process.exitCode = await program.pipe(
  Effect.provide(Live),
  Effect.as(0),
  Effect.catch((error) => Effect.as(Console.error(error.message), 1)),
  Effect.runPromise
)
