import { describe, expect, it } from "@effect/vitest"
import { Arbitrary, Effect, Schema } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import * as Core from "effect-capstan/core"
import { world } from "../harness.ts"

const { Envelope, TurnState, errorJson, wireName } = Core

class Mail {
  chatId = 7
  #body = "hi"
  get content() {
    return this.#body
  }
}

describe.for([
  ["a plain object", { content: "hi", chatId: 7 }],
  ["a class instance", new Mail()],
  ["a Map", new Map(Object.entries({ content: "hi", chatId: 7 }))]
])("%s", ([, envelope]) => {
  it("gives its fields and content", () => {
    expect(Envelope.field(envelope, "chatId")).toBe(7)
    expect(Envelope.field(envelope, "channel", "none")).toBe("none")
    expect(Envelope.field(envelope, "toString")).toBeUndefined()
    expect(Envelope.content(envelope)).toBe("hi")
  })

  it("normalises to a copy that can be changed", () => {
    const copy = Envelope.normalize(envelope)
    expect(copy).toEqual({ content: "hi", chatId: 7 })
    copy.content = "changed"
    expect(Envelope.content(envelope)).toBe("hi")
  })

  it.effect("goes through a turn", () =>
    Effect.gen(function* () {
      expect(yield* Capstan.processInbound(envelope)).toMatchObject({ session: "default:7", prompt: "hi" })
    }).pipe(world().provide)
  )
})

it("content that is neither text nor parts is written out", () => {
  const parts = [{ type: "text", text: "a" }]
  const given = [{}, { content: null }, { content: 0 }, { content: { a: 1 } }, { content: parts }, "bare"]
  expect(given.map(Envelope.content)).toEqual(["", "", "0", '{"a":1}', parts, "bare"])
})

it("a batch is nothing, one envelope or several", () => {
  const one = { content: "a" }
  expect([null, undefined, one, [one, null, one]].map(Envelope.unpackBatch)).toEqual([[], [], [one], [one, one]])
})

it("a state key gives its initial value until it is set, even to undefined", () => {
  const [state, count] = [new TurnState(), TurnState.key("count", 3)]
  expect([state.get("count"), state.get(count)]).toEqual([undefined, 3])
  state.set(count, undefined)
  expect(state.get(count)).toBeUndefined()
  state.set("count", 4)
  expect([state.get(count), JSON.stringify(state)]).toEqual([4, '{"count":4}'])
})

it.for([
  ["InvalidInput", {}, "invalid_input"],
  ["ConfigurationError", {}, "config"],
  ["PluginError", {}, "config"],
  ["NotFound", {}, "not_found"],
  ["ProviderError", { reason: "authentication" }, "provider"],
  ["ProviderError", { reason: "context-overflow" }, "provider"],
  ["ProviderError", { reason: "rate-limit" }, "temporary"],
  ["StoreError", { reason: "locked" }, "temporary"],
  ["AbortTurn", {}, "tool"],
  ["StageError", {}, "unknown"]
])("%s %j is of kind %s, and its JSON holds no cause", ([tag, fields, kind]) => {
  const error = new Core[tag]({ message: "Why", cause: new Error("secret"), ...fields })
  expect(JSON.parse(JSON.stringify(error))).toEqual({ kind, message: "Why", tag, ...fields })
})

it("a foreign error is of unknown kind", () => {
  expect(errorJson(Object.assign(new Error("boom"), { kind: "mine" }))).toEqual({ kind: "unknown", message: "boom" })
})

it.effect("model options are merged in the one order", () => {
  const b = Plugin.make("b").modelOptions("all", () => ({
    models: [{ id: "x", name: "B" }, { id: "y" }],
    current: "y"
  }))
  const a = Plugin.make("a")
    .modelOptions("none", () => undefined)
    .modelOptions("own", ({ session }) => Effect.succeed({ models: [{ id: "x", name: session }] }))
  return Effect.gen(function* () {
    expect(yield* Capstan.modelOptions({ session: "s" })).toEqual({
      models: [{ id: "x", name: "s" }, { id: "y" }],
      current: "y"
    })
  }).pipe(world({ loaded: [b, a] }).provide)
})

it("the root exports only what almost every program needs", async () =>
  expect(Object.keys(await import("effect-capstan")).toSorted()).toEqual([
    "Agent",
    "Capstan",
    "Plugin",
    "Turn",
    "Verdict"
  ]))

it("dots become underscores on the wire", () => expect(wireName("fs.read")).toBe("fs_read"))

it.prop(
  "wire names are safe for every provider, and distinct",
  [Arbitrary.schema(Schema.String)],
  ([stem]) => {
    const names = [`${stem} a`, `${stem}/a`, `${stem}${"x".repeat(70)}1`, `${stem}${"x".repeat(70)}2`, `9${stem}`]
    for (const name of names) expect(wireName(name)).toMatch(/^[A-Za-z_][\w-]{0,63}$/)
    expect(new Set(names.map(wireName)).size).toBe(names.length)
  },
  { arbitrary: { seed: 1, runs: 200 } }
)
