/** What a plugin needs reaches the types of `Capstan.layer` and `run`. The type check holds this file. */
// @effect-diagnostics missingLayerContext:off
import { Context, Data, Effect, Layer, Schema, Stream } from "effect"
import { McpServer, Tool, Toolkit } from "effect/ai"
import { Agent, Capstan, Plugin, Turn, Verdict } from "effect-capstan"
import { Decision, standardTool } from "effect-capstan/agent"
import { Demo } from "effect-capstan/provider"
import { type AgentRuntime, BuildPrompt, type Model, ModelCall, ToolCall } from "effect-capstan/stage"
import { MemoryTapeStore, TapeStore } from "effect-capstan/tape"
import { expectTypeOf } from "vitest"
import { z } from "zod"

class Orders extends Context.Service<Orders, { readonly cancel: (id: number) => Effect.Effect<string> }>()("Orders") {}
class Db extends Context.Service<Db, { readonly url: string }>()("Db") {}
class User extends Context.Service<User, { readonly name: string }>()("User") {}
class OverBudget extends Data.TaggedError("OverBudget") {}

declare const ordersLayer: Layer.Layer<Orders>
declare const ordersOnDb: Layer.Layer<Orders, never, Db>
const Cancel = Tool.make("cancel", { parameters: Schema.Struct({ id: Schema.Finite }), success: Schema.String })
const p = Plugin.make("p")

/** What a runtime needs, besides a model, when one agent has these plugins. */
declare const needs: <L extends Layer.Any>(layer: L) => Exclude<Layer.Services<L>, Model>
const using = p.tool(Cancel, ({ id }) => Orders.use((orders) => orders.cancel(id)))
const providing = Plugin.make("q").provide(Orders, ordersLayer)

expectTypeOf(needs(Capstan.layer({ plugins: [using] }))).toEqualTypeOf<Orders>()
expectTypeOf(
  needs(Capstan.layer({ agents: [Agent.make({ name: "a", plugins: [using, "named"] })] }))
).toEqualTypeOf<Orders>()
expectTypeOf(needs(Capstan.layer({ plugins: [using, providing] }))).toBeNever()
expectTypeOf(
  needs(Capstan.layer({ agents: [Agent.make({ name: "a", plugins: [using] })], plugins: [providing] }))
).toBeNever()
expectTypeOf(needs(Capstan.layer({ plugins: [using.use(ordersLayer)] }))).toBeNever()
// A private service is nobody else's.
expectTypeOf(needs(Capstan.layer({ plugins: [using, Plugin.make("q").use(ordersLayer)] }))).toEqualTypeOf<Orders>()
expectTypeOf(needs(Capstan.layer({ plugins: [Plugin.fromLayer("q", [Orders], ordersOnDb)] }))).toEqualTypeOf<Db>()
expectTypeOf(
  needs(Capstan.layer({ plugins: [p.guard("g", () => Db.useSync(() => Verdict.allow))] }))
).toEqualTypeOf<Db>()
expectTypeOf(needs(Capstan.layer({ plugins: [p.loadState("l", () => Db.useSync(() => ({})))] }))).toEqualTypeOf<Db>()
expectTypeOf(needs(Capstan.layer({ plugins: [p.lifespan("l", Effect.andThen(Effect.scope, Db))] }))).toEqualTypeOf<Db>()
expectTypeOf(needs(Capstan.layer({ plugins: [p.afterToolCall("t", () => Turn.useSync(() => {}))] }))).toBeNever()
const streaming = p.around(ModelCall, "m", (request, next) => Stream.unwrap(Db.useSync(() => next(request))))
expectTypeOf(needs(Capstan.layer({ plugins: [streaming] }))).toEqualTypeOf<Db>()
const kit = Toolkit.make(Cancel)
const handlers = kit.toLayer(Effect.map(Orders, (orders) => ({ cancel: ({ id }) => orders.cancel(id) })))
expectTypeOf(needs(Capstan.layer({ plugins: [p.toolkit(kit, handlers)] }))).toEqualTypeOf<Orders>()

const lacking = Agent.make({ name: "a", plugins: [using] })
const Lacking = Capstan.layer({ agents: [lacking] }).pipe(Layer.provide(Demo.layer()))
// @ts-expect-error Nobody provides Orders.
export const noOrders: Layer.Layer<AgentRuntime, unknown> = Lacking
// @ts-expect-error Nobody provides a model.
export const noModel: Layer.Layer<AgentRuntime, unknown> = Capstan.layer()
export const whole: Layer.Layer<AgentRuntime, unknown> = Layer.provide(Lacking, ordersLayer)

const Who = Tool.make("who", { dependencies: [User] })
for (const plugin of [
  p.perTurn(User).systemPrompt("s", () => User.useSync(({ name }) => name)),
  p.tool(Who, () => User.useSync(({ name }) => name))
]) {
  const agent = Agent.make({ name: "a", plugins: [plugin] })
  expectTypeOf(needs(Capstan.layer({ agents: [agent] }))).toBeNever()
  expectTypeOf<Effect.Services<ReturnType<typeof agent.run>>>().toEqualTypeOf<AgentRuntime | User>()
}

const strict = Agent.make({ name: "a", plugins: [p.around(BuildPrompt, "b", () => Effect.fail(new OverBudget()))] })
expectTypeOf<Extract<Effect.Error<ReturnType<typeof strict.run>>, OverBudget>>().toEqualTypeOf<OverBudget>()

p.tool(standardTool("z", { parameters: z.object({ n: z.number() }) }), (args) => expectTypeOf(args.n).toBeNumber())
p.guard("g", (action) => (action.isCallTo(Cancel) && action.arguments.id > 1 ? Verdict.deny("No") : Verdict.allow))
p.beforeToolCall("b", ({ name }) => (name === "cancel" ? ToolCall.deny("No") : undefined))
Plugin.fromLayer("store", [TapeStore], MemoryTapeStore.layer)

// @ts-expect-error The tool succeeds with a string.
p.tool(Cancel, ({ id }) => id)
// @ts-expect-error A guard must give a verdict.
p.guard("g", () => true)
// @ts-expect-error The Layer does not provide the key.
Plugin.fromLayer("q", [Db], ordersLayer)
// @ts-expect-error The Layer does not provide the key.
p.provide(Db, ordersLayer)
// @ts-expect-error ModelCall gives a Stream.
p.around(ModelCall, "m", () => Effect.void)

const Search = Tool.make("search", { parameters: Schema.Struct({ q: Schema.optional(Schema.String) }) })
p.guard("g", (action) => (action.isCallTo(Search) ? Verdict.allow : Verdict.deny(action.name)))
p.guard(
  "g",
  Effect.fn(function* (action) {
    return action.name === (yield* Turn).agent ? Verdict.allow : Verdict.deny("No")
  })
)
p.guard("g", ({ text }) => (text === "" ? Verdict.deny("Say something") : Verdict.allow), { on: ["finish"] })
expectTypeOf(
  needs(Capstan.layer({ plugins: [p.modelOptions("m", () => Turn.useSync(() => ({})))] }))
).toEqualTypeOf<Turn>()

const Settings = Plugin.config(Schema.Struct({ words: Schema.Int }))
const reading = Effect.map(Settings, ({ words }) => `At most ${words} words.`)
expectTypeOf(needs(Capstan.layer({ plugins: [p.config(Settings).promptFragment("f", reading)] }))).toBeNever()
// A plugin that has not declared the config cannot read it.
expectTypeOf(needs(Capstan.layer({ plugins: [p.promptFragment("f", reading)] }))).not.toBeNever()
p.config(Settings).sessionPack("s", ({ config }) => void expectTypeOf(config.words).toBeNumber())
const packed = p.sessionPack("s", () =>
  Effect.as(Effect.scope, { tools: [Plugin.tool(Cancel, ({ id }) => Orders.use((orders) => orders.cancel(id)))] })
)
expectTypeOf(needs(Capstan.layer({ plugins: [packed] }))).toEqualTypeOf<Orders>()
p.controlTool(
  Cancel,
  () =>
    ({ id }) =>
      Decision.finish(id.toFixed())
)

// An in-process MCP server is built among its plugin's services.
const served = Toolkit.make(Cancel)
const serving = p.mcpServer(
  "orders",
  Layer.provide(
    McpServer.toolkit(served),
    served.toLayer(Orders.useSync(({ cancel }) => ({ cancel: ({ id }: { readonly id: number }) => cancel(id) })))
  )
)
expectTypeOf(needs(Capstan.layer({ plugins: [serving] }))).toEqualTypeOf<Orders>()
expectTypeOf(needs(Capstan.layer({ plugins: [serving.use(ordersLayer)] }))).toBeNever()

// A child's needs are its parent's, and an output Schema is the type of the answer.
const child = Agent.make({ name: "child", plugins: [using.perTurn(User)], output: Schema.Struct({ at: Schema.Date }) })
const parent = Agent.make({ name: "parent", plugins: [Plugin.make("team").agent(child)] })
expectTypeOf(needs(Capstan.layer({ agents: [parent] }))).toEqualTypeOf<Orders>()
expectTypeOf(needs(Capstan.layer({ agents: [parent], plugins: [providing] }))).toBeNever()
expectTypeOf<Effect.Services<ReturnType<typeof parent.run>>>().toEqualTypeOf<AgentRuntime | User>()
expectTypeOf<Effect.Success<ReturnType<typeof parent.run>>>().toEqualTypeOf<string>()
expectTypeOf<Effect.Success<ReturnType<typeof child.run>>>().toEqualTypeOf<{ readonly at: Date }>()
