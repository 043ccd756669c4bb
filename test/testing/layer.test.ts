import { expect, it } from "@effect/vitest"
import { Cause, Clock, Effect, Exit, Layer, Random, Stream } from "effect"
import { TestClock } from "effect/testing"
import { Agent, Capstan, Plugin, Verdict } from "effect-capstan"
import { ChatCompletions } from "effect-capstan/provider"
import { BuildPrompt } from "effect-capstan/stage"
import { Recorded, Test } from "effect-capstan/testing"
import { Echo, Pay, tape } from "../harness.ts"

const tools = Plugin.make("tools")
  .tool(Echo, ({ text }) =>
    Effect.delay(
      Effect.map(Random.nextInt, (n) => `${text} ${n}`),
      "3 seconds"
    )
  )
  .tool(Pay, () => "paid")
  .guard("ask", ({ name }) => (name === "pay" ? Verdict.ask("Sure?") : Verdict.allow))
const agent = Agent.make({ name: "a", plugins: [tools], budget: { time: "1 day" } })
const run = agent.run("hi", { session: "s" })
const under = (options) => Effect.provide(Test.layer({ agents: [agent], ...options }))
const complaint = (work) =>
  Effect.map(Effect.exit(work), (exit) => (Exit.isFailure(exit) ? Cause.pretty(exit.cause) : "none"))

it.effect("a script has text, reasoning, calls, usage, failures, stalls and functions; no wait is real", () =>
  Effect.gen(function* () {
    const events = yield* Stream.runCollect(agent.stream({ content: "hi", chatId: 7 }))
    expect(events.map(({ kind }) => kind)).toEqual(
      "text error reasoning usage tool_call tool_result text usage final".split(" ")
    )
    expect(events[3]).toMatchObject({ inputTokens: 5 })
    const { requests, outbounds } = yield* Recorded
    expect(requests).toMatchObject([{ agent: "a", session: "default:7" }, {}, {}])
    expect(outbounds).toMatchObject([{ content: "3 messages", chatId: 7 }])
    const elapsed = yield* Clock.currentTimeMillis
    expect(elapsed).toBeGreaterThan(3_603_000)
    yield* TestClock.adjust(10)
    expect(yield* Clock.currentTimeMillis).toBe(elapsed + 10)
  }).pipe(
    under({
      script: [
        { text: "Half", fail: "server" },
        {
          ...Test.call(Echo, { text: "x" }),
          reasoning: "Hm",
          stall: "1 hour",
          usage: { inputTokens: 5, outputTokens: 1 }
        },
        ({ messages }) => `${messages.length} messages`
      ]
    })
  )
)

it.effect("the clock waits for a Promise, and lets a timeout end an endless stall", () => {
  const slow = Plugin.make("slow").guard("g", async () => (await Promise.resolve(), Verdict.allow))
  return Effect.gen(function* () {
    expect(yield* Effect.flip(Effect.timeout(run, "1 day"))).toMatchObject({ _tag: "TimeoutError" })
    expect((yield* Recorded).requests[1].messages.at(-1).status).toBe("ok")
  }).pipe(under({ plugins: [slow], script: [Test.call(Echo, { text: "x" }), { stall: Infinity }] }))
})

it.effect("it fails when the script or the approvals run out or are left over, even if the test swallows that", () =>
  Effect.gen(function* () {
    const paying = [Test.call(Pay, { amount: 1 }), "ok"]
    expect(yield* complaint(under({ script: [] })(Effect.ignore(run)))).toContain("script ran out")
    expect(yield* complaint(under({ script: ["a", "b"] })(run))).toContain("only 1 of the 2 in its script")
    expect(yield* complaint(under({ script: paying, approvals: [] })(run))).toContain("approvals ran out")
    expect(yield* complaint(under({ script: paying, approvals: [true, true] })(run))).toContain(
      "only 1 of the 2 in its list"
    )
    expect(yield* complaint(under({ script: paying, approvals: ({ name }) => name === "pay" })(run))).toBe("none")
  })
)

const user = { role: "user", content: "x" }
const asking = { role: "assistant", content: [{ type: "tool_call", id: "1", name: "echo", arguments: "{}" }] }
const result = { role: "tool", callId: "1", name: "echo", status: "ok", content: "x" }

it.effect.each([
  ["no messages", { messages: [] }],
  ["not followed by its result", { messages: [user, asking, user, result] }],
  ["follows no open call", { messages: [user, result] }],
  ["two calls have the id", { messages: [user, asking, result, asking, result] }],
  ["is empty", { messages: [{ role: "user", content: " " }] }],
  ["the model's own", { messages: [user, { role: "assistant", content: [] }] }],
  ["same name", { tools: ["a.b", "a_b"].map((name) => ({ name, parameters: { type: "object" } })) }],
  ["not an object", { tools: [{ name: "a", parameters: { type: "string" } }] }],
  ["there are none", { tools: [], toolChoice: "required" }],
  ["maxTokens is 0", { maxTokens: 0 }]
])("a strict provider refuses: %s", ([why, change]) => {
  const changing = Agent.make({
    name: "b",
    plugins: [Plugin.make("p").beforeLlmCall("x", (request) => ({ ...request, ...change }))]
  })
  const work = under({ agents: [changing], script: () => "ok" })(Effect.ignore(changing.run("hi")))
  return Effect.map(complaint(work), (message) => expect(message).toContain(why))
})

it.effect("the same seed gives a byte-identical tape, and another seed another", () =>
  Effect.gen(function* () {
    const calls = ["x", "y"].map((text) => ({ name: "echo", arguments: { text } }))
    const script = [{ fail: "server" }, { calls }, "ok"]
    const bytes = (seed) => under({ script, seed })(Effect.map(Effect.andThen(run, tape()), JSON.stringify))
    expect(yield* bytes(1)).toBe(yield* bytes(1))
    expect(yield* bytes(1)).not.toBe(yield* bytes(2))
  })
)

it.effect("an agent's own model is never built, and a stage can be swapped", () => {
  const online = Agent.make({ name: "online", model: ChatCompletions.layer({ model: "" }) })
  const swapped = Layer.succeed(BuildPrompt, () => Effect.succeed("swapped"))
  const layer = Test.layer({ agents: [online], script: ({ messages }) => messages[0].content }).pipe(
    Layer.provide(swapped)
  )
  return Effect.map(Effect.provide(Capstan.processInbound("hi"), layer), ({ output }) => expect(output).toBe("swapped"))
})
