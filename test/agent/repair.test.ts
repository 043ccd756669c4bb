import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Tool } from "effect/ai"
import { Plugin, Verdict } from "effect-capstan"
import { standardTool } from "effect-capstan/agent"
import { all, spill } from "effect-capstan/builtin"
import { Surfaces } from "effect-capstan/plugin"
import { z } from "zod"
import { repair } from "../../src/agent/tools/repair.ts"
import { call, Echo, results, world } from "../harness.ts"
import { AgentRuntime } from "effect-capstan/stage"

const key = Schema.optionalKey
const Point = Schema.Struct({ x: Schema.Int }).annotate({ identifier: "Point" })
const Shape = Schema.Union([
  Schema.Struct({ kind: Schema.Literal("dot"), size: Schema.Finite }),
  Schema.Struct({ kind: Schema.Literal("word"), size: Schema.String })
])
const fields = {
  tags: key(Schema.Array(Schema.String)),
  count: key(Schema.Int),
  force: key(Schema.Boolean),
  level: key(Schema.Literals(["low", "high"])),
  version: key(Schema.Literals(["1", "2"])),
  oldText: key(Schema.String),
  points: key(Schema.Array(Point)),
  shape: key(Shape),
  either: key(Schema.Union([Schema.String, Schema.Array(Schema.String)]))
}
const Take = Tool.make("take", { parameters: Schema.Struct(fields) })

const outcomeOf = Effect.fnUntraced(function* (args, tool = Take) {
  const seen = []
  const plugin = Plugin.make("p")
    .tool(tool, (given) => void seen.push(given))
    .beforeToolCall("h", (given) => void seen.push(given.arguments))
    .guard("g", (action) => (seen.push(action.arguments), Verdict.allow))
  const { run, provide, requests } = world({ plugins: [plugin], script: [call(tool.name, args), "done"] })
  yield* provide(run())
  return { seen, ...results(requests[1])[0] }
})

it.effect.each([
  [{ tags: '["a","b"]' }, { tags: ["a", "b"] }],
  [{ tags: "urgent" }, { tags: ["urgent"] }],
  [
    { count: "3", force: "True" },
    { count: 3, force: true }
  ],
  [{ tags: "2024" }, { tags: ["2024"] }],
  [{ tags: "['a', 'b c']" }, { tags: ["a", "b c"] }],
  [{ points: '{"x": 1}' }, { points: [{ x: 1 }] }],
  [{ version: 2 }, { version: "2" }],
  [{ level: "HIGH" }, { level: "high" }],
  [{ old_text: "a" }, { oldText: "a" }],
  [{ count: null }, {}],
  [{ points: '[{"x":"1"}]' }, { points: [{ x: 1 }] }],
  [{ points: ['{"x":1}'] }, { points: [{ x: 1 }] }],
  [{ points: { x: 1 } }, { points: [{ x: 1 }] }],
  [{ shape: { kind: "dot", size: "2" } }, { shape: { kind: "dot", size: 2 } }],
  [JSON.stringify('{"count":1}'), { count: 1 }],
  ...[{ oldText: '["a"]' }, { either: '["a"]' }, { shape: { kind: "word", size: "2" } }].map((same) => [same, same])
])("%j reaches the hooks, the guards and the handler as %j", ([given, meant]) =>
  Effect.map(outcomeOf(given), ({ seen }) => expect(seen).toEqual([meant, meant, meant]))
)

it.effect.each([
  { tags: "a, b" },
  { tags: '["a"' },
  { tags: "['it's']" },
  { tags: "null" },
  { count: "1.5" },
  { count: "" },
  { count: "12345678901234567890" },
  { force: "yes" },
  { force: 1 },
  { oldText: 1.5 },
  { tags: "[".repeat(100_000) + "]".repeat(100_000) }
])("what has no one reading is refused: %#", (given) =>
  Effect.map(outcomeOf(given), ({ status, seen }) => expect([status, seen.length]).toEqual(["error", 1]))
)

it.effect("a Standard Schema's arguments are mended too", () => {
  const tool = standardTool("zod", { parameters: z.object({ ids: z.array(z.number()) }) })
  return Effect.map(outcomeOf({ ids: '[1,"2"]' }, tool), ({ seen }) => expect(seen[2]).toEqual({ ids: [1, 2] }))
})

it("references are followed wherever they point, and a circle of them ends", () => {
  const loop = { $ref: "#/definitions/Loop" }
  const parameters = {
    type: "object",
    properties: { point: { allOf: [{ $ref: "#/definitions/Point" }] }, next: { $ref: "#" }, loop },
    definitions: {
      Point: { type: "object", properties: { x: { type: "integer" } } },
      Loop: { anyOf: [loop, { ...loop }] }
    }
  }
  expect(repair(parameters, { next: { point: '{"x":"1"}' }, loop: "1" })).toEqual({
    next: { point: { x: 1 } },
    loop: "1"
  })
})

it.effect("a strict tool names an argument that it does not know, at any depth, and another ignores it", () =>
  Effect.gen(function* () {
    const Strict = Take.annotate(Tool.Strict, true)
    expect((yield* outcomeOf({ cwd: "." }, Strict)).content).toContain(
      'no argument "cwd". The arguments are: tags, count,'
    )
    expect((yield* outcomeOf({ points: [{ x: 1, y: 2 }] }, Strict)).content).toContain('["y"]')
    expect((yield* outcomeOf({ a: 1, b: 2 }, Tool.make("bare").annotate(Tool.Strict, true))).content).toContain(
      'no argument "a" or "b". The tool takes none.'
    )
    expect((yield* outcomeOf({ cwd: "." })).status).toBe("ok")
  })
)

it.effect("every built-in tool is strict", () =>
  Effect.gen(function* () {
    const { provide } = world({ plugins: all.filter(({ name }) => !["telegram", "sandbox"].includes(name)) })
    const mounted = yield* provide(AgentRuntime.use((runtime) => runtime.contributions(Surfaces.tool)))
    const tools = mounted.map(({ value }) => value.tool)
    expect(tools.length).toBeGreaterThan(15)
    expect(tools.filter((tool) => !Tool.getStrictMode(tool)).map(({ name }) => name)).toEqual([])
  })
)

it.effect.each([
  ["changes", (n) => `line ${n}`, 9],
  ["stays the same", () => "Still running.", 5],
  ["is spilled, and stays the same", () => "x".repeat(90_000), 5],
  ["is spilled, and changes", (n) => "x".repeat(90_000) + n, 9],
  ["stops changing", (n) => `line ${Math.min(n, 3)}`, 7]
])("polling a result that %s", ([, answer, expected]) =>
  Effect.gen(function* () {
    let calls = 0
    const plugins = [Plugin.make("p").tool(Echo, () => answer(++calls)), spill]
    const { run, provide } = world({
      plugins,
      script: (_, step) => (step < 9 ? call("echo", { text: "job" }) : "done")
    })
    const end = yield* provide(Effect.catch(run(), ({ reason }) => Effect.succeed(reason)))
    expect([calls, end]).toEqual([expected, expected === 9 ? "done" : "repeats"])
  })
)
