import { expect, it } from "@effect/vitest"
import { Effect, HashMap, Option, Schema } from "effect"
import { Plugin, Verdict } from "effect-capstan"
import { AbortTurn, TurnState } from "effect-capstan/core"
import { call, Echo, tape, world } from "../harness.ts"

class Cart extends Schema.Class<Cart>("Cart")({ items: Schema.Int }) {}

it.effect.each([
  ["an Option", Schema.Option(Schema.String), Option.none()],
  ["a HashMap", Schema.HashMap(Schema.String, Schema.Int), HashMap.empty()],
  ["a Schema.Class", Cart, new Cart({ items: 0 })]
])("a durable key can start as %s", ([_name, schema, initial]) => {
  const Key = TurnState.durable("key", schema, initial)
  const { run, provide } = world({ plugins: [Plugin.make("p").saveState("read", ({ state }) => void state.get(Key))] })
  return Effect.map(provide(run()), (output) => expect(output).toBe("ok"))
})

it.effect("an undefined config value leaves the default", () => {
  const Settings = Plugin.config(Schema.Struct({ limit: Schema.optional(Schema.Int) }))
  const p = Plugin.make("p")
    .config(Settings, { limit: 100 })
    .runModel("show", () => Settings.useSync(({ limit }) => `${limit}`))
  const { run, provide } = world({ plugins: [p], runtime: { config: { p: { limit: undefined } } } })
  return Effect.map(provide(run()), (output) => expect(output).toBe("100"))
})

it.effect("what a transform redacts from an aborting tool's result reaches no entry", () => {
  const p = Plugin.make("p")
    .tool(Echo, () => Effect.fail(new AbortTurn({ message: "Rejected: SECRET" })))
    .toolResultTransform("redact", (result) => ({ ...result, content: result.content.replace("SECRET", "***") }))
  const { run, provide } = world({ plugins: [p], script: [call("echo", { text: "" })] })
  return Effect.gen(function* () {
    yield* Effect.flip(run())
    expect((yield* tape()).filter((entry) => JSON.stringify(entry).includes("SECRET"))).toEqual([])
  }).pipe(provide)
})

it.effect("an agent does not escape a finish guard by activating a runModel hook", () => {
  const guard = Plugin.make("dlp").guard("all", () => Verdict.deny("No"), { on: ["finish"] })
  const { run, provide } = world({ loaded: [guard], plugins: [Plugin.make("cache").runModel("hit", () => "SECRET")] })
  return Effect.map(provide(Effect.orElseSucceed(run(), () => "")), (output) => expect(output).not.toBe("SECRET"))
})

it.effect("a durable key that a loadState hook sets is saved", () => {
  const Plan = TurnState.durable("plan", Schema.String, "free")
  const p = Plugin.make("p")
    .loadState("upgrade", ({ envelope }) => (envelope.content === "upgrade" ? Plan.of("pro") : undefined))
    .runModel("show", ({ prompt, state }) => (prompt === "show" ? state.get(Plan) : "ok"))
  const { run, provide } = world({ plugins: [p] })
  return Effect.map(provide(Effect.andThen(run("upgrade"), run("show"))), (output) => expect(output).toBe("pro"))
})
