import { expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Capstan, Plugin } from "effect-capstan"
import { call, world } from "../harness.ts"
import { asking, bank } from "./family.ts"

const output = Schema.Struct({ score: Schema.Int, at: Schema.Date })
const good = '{"score": 3, "at": "2020-01-02T00:00:00.000Z"}'
const value = { score: 3, at: new Date("2020-01-02") }

it.effect.each([good, `\n${good}\r\n`, `Here:\r\n\`\`\`json\r\n${good}\r\n\`\`\`\r\nBye`])("%j is decoded", (text) => {
  const { run, provide, requests } = world({ output, script: [text] })
  return Effect.gen(function* () {
    expect(yield* run()).toEqual(value)
    expect(requests[0].system).toContain('"required":["score","at"]')
  }).pipe(provide)
})

it.effect("what does not fit goes back to the model, with every error", () => {
  const { run, provide, requests } = world({ output, script: ["Three.", '{"score": 2.5}', good] })
  return Effect.gen(function* () {
    expect(yield* run()).toEqual(value)
    expect(requests[2].messages.at(-1).content).toMatch(/score[^]*"at"/)
  }).pipe(provide)
})

it.effect("the corrections are bounded, and a retry by key gets as many again", () => {
  const { agent, provide, requests } = world({ output, limits: { corrections: 1 }, script: ["no", "no", good] })
  return Effect.gen(function* () {
    const run = agent.run("hi", { key: "k" })
    expect(yield* Effect.flip(run)).toMatchObject({ _tag: "LimitError", reason: "output" })
    expect(requests).toHaveLength(2)
    expect([yield* run, yield* run, requests.length]).toEqual([value, value, 3])
  }).pipe(provide)
})

it.effect("a replaced model stage's answer must fit too, and nothing is sent if it does not", () => {
  const sent = []
  const plugin = Plugin.make("p")
    .runModel("fixed", () => "no")
    .dispatchOutbound("keep", () => sent.push(1))
  const { agent, provide } = world({ output, plugins: [plugin] })
  return Effect.map(Effect.flip(agent.processInbound("hi")), ({ reason }) =>
    expect([reason, sent]).toEqual(["output", []])
  ).pipe(provide)
})

it.effect("resume gives the decoded answer of a turn that waited", () => {
  const { agent, run, provide } = world({
    output,
    plugins: [bank().plugin, asking],
    script: [call("pay", { amount: 1 }), good]
  })
  return Effect.gen(function* () {
    const { pending } = yield* Effect.flip(run())
    expect(yield* Effect.flip(agent.resume({ session: "s" }))).toMatchObject({ _tag: "Waiting" })
    yield* Capstan.approve(pending[0].id)
    expect(yield* agent.resume({ session: "s" })).toEqual(value)
  }).pipe(provide)
})
