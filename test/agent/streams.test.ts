/** What a UI can have of a turn: the typed answer, and on request its parts, tools' progress and children's events. */
import { expect, it } from "@effect/vitest"
import { Effect, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Plugin } from "effect-capstan"
import { Approvals } from "effect-capstan/agent"
import { RunModel } from "effect-capstan/stage"
import { call, reply, world } from "../harness.ts"
import { asking, bank, household, named, start, team } from "./family.ts"

const output = Schema.Struct({ id: Schema.BigIntFromString, tags: Schema.Array(Schema.String), n: Schema.Finite })
const text = '{"id":"7","tags":["ab"],"n":12}'
const value = { id: 7n, tags: ["ab"], n: 12 }
const inPieces = (...pieces) =>
  Stream.rechunk(
    Stream.make(...pieces.map((delta) => ({ kind: "text", delta })), reply([{ type: "text", text: pieces.join("") }])),
    1
  )

it.effect("a result, a stream and an approval each give the decoded answer", () => {
  const script = ({ messages }) => (messages.at(-1).content === "pay" ? call("pay", { amount: 1 }) : text)
  const { agent, provide } = world({ output, script, plugins: [bank().plugin, asking] })
  return Effect.gen(function* () {
    const final = (yield* Stream.runCollect(agent.stream("hi"))).at(-1)
    expect([(yield* agent.processInbound("hi")).value, final.value, JSON.parse(JSON.stringify(final)).text]).toEqual([
      value,
      value,
      text
    ])
    const ask = Effect.map(
      agent.processInbound("pay"),
      (result) => (expect("value" in result).toBe(false), result.pending[0].id)
    )
    expect([yield* agent.approve(yield* ask), yield* agent.deny(yield* ask)]).toEqual([value, value])
    const where = yield* Approvals.answer(yield* ask, { approved: true })
    expect((yield* Stream.runCollect(agent.resumeStream(where))).at(-1).value).toEqual(value)
  }).pipe(provide)
})

it.effect("partial values grow, never show half a number, and start again with the model", () => {
  const script = [
    inPieces('{"id":"1"}'),
    inPieces("See [1].\n", "```json\n", '{"id":"7","tags":["a', 'b"],"n":1', "2}\n`", "``")
  ]
  const { agent, provide } = world({ output, script })
  return Effect.map(provide(Stream.runCollect(agent.stream("hi", { include: ["partial"] }))), (events) =>
    expect(events.filter(({ kind }) => kind === "partial").map((each) => each.value)).toEqual([
      { id: "1" },
      { id: "7", tags: ["a"] },
      { id: "7", tags: ["ab"] },
      { id: "7", tags: ["ab"], n: 12 }
    ])
  )
})

it.effect("progress and children's events reach only a stream that asks, and no middleware", () => {
  const seen = new Set()
  const slow = Plugin.make("slow")
    .tool(Tool.make("slow", { success: Schema.String }), (_, { preliminary }) =>
      Effect.as(preliminary("secret half"), "all")
    )
    .toolResultTransform("hush", (result) => ({ ...result, content: result.content.replace("secret ", "") }))
    .around(RunModel, "watch", (input, next) =>
      Stream.tap(next(input), ({ kind }) => Effect.sync(() => seen.add(kind)))
    )
  const lead = named("lead", slow, team("team", named("kid", slow)))
  const { open } = household({ lead: [call("slow"), start("kid")], kid: [call("slow")] }, { agents: [lead] })
  const extras = (include) =>
    Effect.map(
      open()(Stream.runCollect(lead.stream({ content: "Go", session: `s${String(include)}` }, { include }))),
      (events) =>
        events.flatMap(({ kind, content, agent, event }) =>
          kind === "progress" ? content : kind === "child" ? `${agent} ${event.kind}` : []
        )
    )
  return Effect.gen(function* () {
    expect([yield* extras(undefined), yield* extras(["progress"])]).toEqual([[], ["half"]])
    expect(yield* extras(["progress", "child"])).toEqual([
      "half",
      ...["usage", "tool_call", "progress", "tool_result", "text", "usage"].map((kind) => `kid ${kind}`)
    ])
    expect([seen.has("progress"), seen.has("child"), seen.has("text")]).toEqual([false, false, true])
    expect((yield* Effect.flip(extras(["children"]))).message).toContain('cannot include "children"')
    expect((yield* Effect.flip(extras(["partial"]))).message).toContain("has no output Schema")
  })
})
