/** Wiring mistakes are not silent. */
import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { TurnState } from "effect-capstan/core"
import { BuildPrompt, LoadState, SaveState } from "effect-capstan/stage"
import { MemoryTapeStore, SqliteTapeStore } from "effect-capstan/tape"
import { merge } from "../../src/plugin/PluginSet.ts"
import { call, Echo, Pay, world } from "../harness.ts"

const p = Plugin.make("p")

/** The log of two turns. */
const logsOf = (options, layerOf = (layer) => layer) => {
  const { layer, logs, run } = world(options)
  return Effect.as(Effect.provide(Effect.andThen(run(), run()), layerOf(layer)), logs)
}

it.effect("one error lists a tool's collision and a stage's, with agents or before any is known", () =>
  Effect.gen(function* () {
    const plugins = ["a", "b"].map((name) =>
      Plugin.make(name)
        .tool(Echo, () => "")
        .provide(BuildPrompt, BuildPrompt.layer)
    )
    const loading = merge(plugins.map((plugin) => ({ plugin, origin: "in code" })))
    for (const failing of [logsOf({ plugins }), loading])
      expect((yield* Effect.flip(failing)).message).toMatch(
        /2 problems(?=[^]*tool name "echo")(?=[^]*stage "BuildPrompt")/
      )
  })
)

it.effect("a right that matches no tool is warned of once, and a child's or a session pack's tool is a match", () =>
  Effect.gen(function* () {
    const rights = ["echo", "pa*", "ecko"]
    const child = Agent.make({ name: "child", plugins: [Plugin.make("bank").tool(Pay, () => "")] })
    const echo = p.tool(Echo, () => "")
    for (const plugin of [echo.agent(child), echo.sessionPack("pack", () => ({ tools: [Plugin.tool(Pay, () => "")] }))])
      expect(yield* logsOf({ plugins: [plugin], rights })).toEqual([
        expect.stringMatching(/right ..?ecko..?, which matches no tool. Did you mean/)
      ])
  })
)

it.effect("a replaced SaveState that loses durable state is warned of once", () =>
  Effect.gen(function* () {
    const Count = TurnState.durable("count", Schema.Int, 0)
    const counter = p.buildPrompt("count", ({ state }) => state.set(Count, state.get(Count) + 1))
    const [saving, loading] = [
      Layer.succeed(SaveState, () => Effect.void),
      Layer.succeed(LoadState, () => Effect.succeed({}))
    ]
    expect(yield* logsOf({ plugins: [counter], host: [saving] })).toEqual([
      expect.stringMatching(/The host replaces SaveState.*count.*not saved/)
    ])
    const wrapped = SaveState.layer.pipe(SaveState.wrap((input, next) => next(input)))
    for (const options of [
      { host: [saving] },
      { plugins: [counter], host: [saving, loading] },
      { plugins: [counter], host: [wrapped] }
    ])
      expect(yield* logsOf(options)).toEqual([])
  })
)

it.effect("a store that is merged beside the runtime, on either side, is warned of once", () =>
  Effect.gen(function* () {
    const sqlite = SqliteTapeStore.layer({ filename: ":memory:" })
    const beside = [
      (layer) => Layer.merge(layer, sqlite),
      (layer) => Layer.merge(sqlite, layer),
      (layer) => Layer.merge(layer, MemoryTapeStore.layer)
    ]
    for (const layerOf of beside)
      expect(yield* logsOf({}, layerOf)).toEqual([expect.stringContaining("was not provided to it")])
    for (const layerOf of [
      Layer.provide(sqlite),
      Layer.provideMerge(sqlite),
      (layer) => Layer.merge(Layer.effectDiscard(Layer.build(world().layer)), layer)
    ])
      expect(yield* logsOf({}, layerOf)).toEqual([])
  })
)

const User = Context.Service("User")
const asking = p.guard("g", () => Verdict.ask("Sure?"))
const store = [MemoryTapeStore.layer]
const restore = () => Layer.succeed(User, "Ada")

it.effect.each([
  ["a guard", 1, { loaded: [asking] }],
  ["a tool that needs approval", 1, { plugins: [p.tool(Tool.make("t", { needsApproval: true }), () => 1)] }],
  ["a store", 1, { host: store }],
  ["nothing that would resume a turn", 0, {}],
  ["a restore", 0, { host: store, loaded: [asking], runtime: { restore } }],
  ["a plugin that provides the service", 0, { host: store, loaded: [p.provide(User, restore())] }]
])("with a per-turn service and %s, start-up gives %i warnings about restore", ([, count, options]) => {
  const plugins = [Plugin.make("who").perTurn(User).promptFragment("x", "X"), ...(options.plugins ?? [])]
  const { logs, provide } = world({ ...options, plugins })
  return Effect.map(provide(Effect.void), () =>
    expect(logs).toEqual(Array(count).fill(expect.stringMatching(/who.*User.*after an approval.*restore: /)))
  )
})

it.effect.each([
  [undefined, 'Give Capstan.layer a "restore"'],
  [() => Layer.empty, 'the Layer that "restore" gave does not provide']
])("a resumed turn that lacks a per-turn service says what is wrong with restore (%#)", ([restore, remedy]) => {
  const { agent, provide, run } = world({ plugins: [p.perTurn(User).promptFragment("x", "X")], runtime: { restore } })
  return Effect.gen(function* () {
    yield* Effect.provideService(run(), User, "Ada")
    expect((yield* Effect.flip(agent.resume({ session: "s" }))).message).toContain(remedy)
  }).pipe(provide)
})

it.effect.each([
  ["requires", p.requires(User).promptFragment("x", "X")],
  ["a Layer", p.use(Layer.effectDiscard(User)).promptFragment("x", "X")],
  ["a tool", p.tool(Echo, () => User)],
  ["a guard", p.tool(Echo, () => "").guard("g", () => User)],
  ["a hook that is skipped", p.beforeLlmCall("h", () => User)],
  ["middleware", p.around(BuildPrompt, "m", () => User)]
])("a service that is missing for %s is reported with both ways to provide it", ([, plugin]) => {
  const { logs, provide, requests, run } = world({ plugins: [plugin], script: [call("echo", { text: "a" }), "ok"] })
  return Effect.map(
    Effect.catch(provide(run()), ({ message }) => Effect.succeed(message)),
    (outcome) => {
      expect([outcome, ...logs].join()).toMatch(/provide its Layer to Capstan.layer.*\.perTurn\(Service\)/)
      expect(JSON.stringify(requests)).not.toContain("perTurn")
    }
  )
})

it.effect.each([
  ["another user", 1, p, "Bob"],
  ["the same user", 0, p, "Ada"],
  ["another user, and perTurn", 0, p.perTurn(User), "Bob"],
  ["another user, and requires", 0, p.requires(User), "Bob"]
])("two turns whose caller has %s give %i warnings that guards and handlers disagree", ([, count, plugin, user]) => {
  const host = [Layer.succeed(User, "Ada")]
  const { logs, provide, run } = world({ plugins: [plugin.promptFragment("x", "X")], host, runtime: { restore } })
  return Effect.map(provide(Effect.provideService(Effect.andThen(run(), run()), User, user)), () =>
    expect(logs).toEqual(Array(count).fill(expect.stringMatching(/each have their own.*User.*perTurn/)))
  )
})
