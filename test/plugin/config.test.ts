import { expect, it } from "@effect/vitest"
import { Effect, Exit, Layer, Predicate, Schema } from "effect"
import { Tool } from "effect/ai"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { makeSurface, onboard, pick, Surfaces } from "effect-capstan/plugin"
import { merge } from "../../src/plugin/PluginSet.ts"
import { scripted, world } from "../harness.ts"

const [a, b] = ["a", "b"].map((name) => Plugin.make(name))
const Settings = Plugin.config(Schema.Struct({ words: Schema.Int, tone: Schema.String }))
const stating = (plugin) =>
  plugin
    .config(Settings, { words: 10, tone: "dry" })
    .promptFragment(
      plugin.name,
      Effect.map(Settings, ({ words }) => `${words}`)
    )
    .systemPrompt("tone", () => Effect.map(Settings, ({ tone }) => tone))

const outcome = (plugins, runtime) => {
  const { run, provide, requests, logs } = world({ plugins, runtime })
  return Effect.map(provide(run()), () => ({ system: requests[0].system.split("\n\n"), logs }))
}
const refusal = (plugins, runtime) => Effect.map(Effect.flip(outcome(plugins, runtime)), ({ message }) => message)
const setOf = (plugins, options) =>
  merge(
    plugins.map((plugin) => ({ plugin, origin: "in code" })),
    options
  )

it.effect("each plugin reads its own config, laid over its defaults key by key", () =>
  Effect.gen(function* () {
    const { system } = yield* outcome([stating(a), stating(b)], { config: { a: { words: 3 }, b: { tone: "warm" } } })
    expect(system).toEqual(["3", "10", "dry", "warm"])
  })
)

it.effect("bad config names the plugin and each key, and shows no value", () =>
  Effect.gen(function* () {
    const message = yield* refusal([stating(a)], { config: { a: { words: "sk-secret", tome: "sk-secret" } } })
    for (const part of ['plugin "a"', "words", "tome"]) expect(message).toContain(part)
    expect(message).not.toContain("sk-secret")
  })
)

it.effect("settings for a plugin that is not loaded get a warning", () =>
  Effect.gen(function* () {
    const { logs } = yield* outcome([stating(a)], { config: { aa: {} }, disabled: ["c/tool/x"] })
    expect(logs).toEqual([expect.stringContaining("Did you mean"), expect.stringContaining("c/tool/x")])
  })
)

it.effect("a collision's one-line fix resolves it, and a misspelt one is refused", () =>
  Effect.gen(function* () {
    const plugins = [a.promptFragment("tone", "A"), b.promptFragment("tone", "B")]
    const disabled = JSON.parse((yield* refusal(plugins)).split("disabled = ")[1])
    expect((yield* outcome(plugins, { disabled })).system).toEqual(["A"])
    expect(yield* refusal(plugins, { disabled: ["b/prompt_fragment/tome"] })).toContain(
      'Did you mean "b/prompt_fragment/tone"?'
    )
  })
)

const nothing = () => {}
const X = Tool.make("x")

it.effect.each([
  ["tool", (plugin) => (plugin === a ? plugin.tool(X, nothing) : plugin.controlTool(X, nothing))],
  ["agent", (plugin) => plugin.agent(Agent.make({ name: "x" }))],
  ["content_kind", (plugin) => plugin.contentKind("x", "x")],
  ["policy", (plugin) => plugin.policy(plugin.name, nothing)],
  ["reminder", (plugin) => plugin.reminder("x", nothing)],
  ["reminder_provider", (plugin) => plugin.reminderProvider("x", nothing)],
  ["tool_result_transform", (plugin) => plugin.toolResultTransform("x", nothing)],
  ["session_pack", (plugin) => plugin.sessionPack("x", nothing)],
  ["mcp_server", (plugin) => plugin.mcpServer("x", Layer.empty)],
  ["provider", (plugin) => plugin.provider("x", Layer.empty)],
  ["sandbox_provider", (plugin) => plugin.sandboxProvider("x", () => Layer.empty)]
])("two of one %s collide", ([, add]) =>
  Effect.map(refusal([add(a), add(b)]), (message) =>
    expect(message).toMatch(/plugin "a" \(in code\).*plugin "b".*collide/)
  )
)

it.effect("guards, observers and skills never collide, and two agents may each have a policy", () =>
  Effect.gen(function* () {
    const add = (plugin) =>
      plugin
        .guard("x", () => Verdict.allow)
        .observer("x", nothing)
        .skills("x", "/x")
        .policy("x", nothing)
    const agents = [a, b].map((plugin) => Agent.make({ name: plugin.name, plugins: [add(plugin)] }))
    const layer = Layer.provide(Capstan.layer({ agents }), scripted(["ok"]).layer)
    expect(yield* Effect.provide(agents[1].run("hi"), layer)).toBe("ok")
  })
)

it.effect("requiresCapstan warns when unmet, and refuses under strict", () =>
  Effect.gen(function* () {
    const plugins = [Plugin.make("new", { requiresCapstan: ">=99" }), Plugin.make("old", { requiresCapstan: ">=0.1" })]
    expect((yield* outcome(plugins)).logs).toEqual([expect.stringContaining("requires Capstan >=99")])
    expect(yield* refusal(plugins, { strict: true })).toContain("requires Capstan >=99")
  })
)

it.effect("a host's own surface is checked, ordered and scoped like any other", () =>
  Effect.gen(function* () {
    const route = makeSurface({
      name: "route",
      scope: "wiring",
      claims: ({ name }) => [name],
      is: Predicate.isNumber,
      expects: "a number"
    })
    const runtime = { surfaces: [route] }
    const plugins = [a.contribute(route, "x", 1), b.contribute(route, "y", Effect.succeed(2), { priority: -1 })]
    const { provide } = world({ plugins, loaded: [Plugin.make("idle").contribute(route, "z", 3)], runtime })
    expect((yield* provide(Capstan.contributions(route))).map(({ value }) => value)).toEqual([2, 1])
    expect(yield* refusal(plugins)).toContain('unknown surface "route"')
    expect(yield* refusal([a.contribute(route, "x", "1")], runtime)).toContain("must be a number")
  })
)

it.effect("a listing is acquired only when the host picks it, with its config", () =>
  Effect.gen(function* () {
    const listed = a
      .config(Settings, { words: 1, tone: "dry" })
      .provider("broken", Effect.die("never picked"))
      .provider(
        "own",
        Effect.map(
          Settings,
          ({ tone }) =>
            ({ model }) =>
              scripted([`${tone} ${model}`]).layer
        )
      )
    const set = yield* setOf([listed])
    const model = (yield* pick(set, Surfaces.provider, "own"))({ model: "m" })
    const layer = Layer.provide(Capstan.layer({ plugins: set }), model)
    expect((yield* Effect.provide(Capstan.processInbound("hi"), layer)).output).toBe("dry m")
    expect((yield* Effect.flip(pick(set, Surfaces.provider, "one"))).message).toContain('Did you mean "own"?')
  })
)

it.effect("onboarding gathers each plugin's keys, and checks them", () =>
  Effect.gen(function* () {
    const asking = (keys) => a.config(Settings).onboardConfig("x", (current) => ({ ...keys, words: current.words + 1 }))
    const config = { a: { words: 1 } }
    expect(yield* onboard(yield* setOf([asking({ tone: "dry" })], { config }))).toEqual({
      a: { words: 2, tone: "dry" }
    })
    expect((yield* Effect.flip(onboard(yield* setOf([asking({})], { config })))).message).toContain("tone")
  })
)

it.effect("onboarding asks whoever is there, and takes the defaults where nobody is", () =>
  Effect.gen(function* () {
    const asking = a.onboardConfig("x", (_, ask) =>
      Effect.all({
        name: ask.text("Name?", "Ada"),
        token: ask.secret("Token?"),
        tone: ask.choice("Tone?", ["dry", "warm"]),
        loud: ask.confirm("Loud?")
      })
    )
    const set = yield* setOf([asking], { config: { a: { token: "old" } } })
    expect(yield* onboard(set)).toEqual({ a: { name: "Ada", token: "old", tone: "dry", loud: false } })
    expect((yield* onboard(set, { secret: Effect.succeed })).a.token).toBe("Token?")
    expect(Exit.hasInterrupts(yield* Effect.exit(onboard(set, { text: () => Effect.interrupt })))).toBe(true)
  })
)
