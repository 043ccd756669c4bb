/** An agent that uses every surface which a replay has to stand in for. */
import { Arbitrary, Clock, Effect, Schema, Stream } from "effect"
import { Tool } from "effect/ai"
import { Agent, Plugin, Verdict } from "effect-capstan"
import { Decision } from "effect-capstan/agent"
import { spill, tapes } from "effect-capstan/builtin"
import { AbortTurn, Envelope, TurnState } from "effect-capstan/core"
import { ModelCall, RunModel, ToolCall } from "effect-capstan/stage"
import { Generate } from "effect-capstan/testing"
import { Look, over, Refund, refunding, world } from "./bank.ts"

export const isoTime = Effect.map(Clock.currentTimeMillis, (now) => new Date(now).toISOString())

export const Turns = TurnState.durable("turns", Schema.Int, 0)
export const counting = (by) =>
  Plugin.make("counter")
    .saveState("count", ({ state }) => state.set(Turns, state.get(Turns) + by))
    .systemPrompt("count", ({ state }) => `Turn ${state.get(Turns)}.`)

export const [Slow, Nested, Abort, Packed, Finish, Plan] = ["slow", "nested", "abort", "packed", "finish", "plan"].map(
  (name) => Tool.make(name, { parameters: Schema.Struct({ n: Schema.Literals([1, 2, 3]) }) })
)

/** Everything at once. `seen.real` counts what a replay must never run. */
export const everything = (seen) => {
  const real = (value) => (seen.real++, value)
  const busy = Plugin.make("busy")
    .tool(Slow, ({ n }) => Effect.as(Effect.sleep(10 - n), real(`slow ${"long ".repeat(n * 15)}`)))
    .tool(Nested, ({ n }) => Effect.map(ToolCall.invoke("slow", { n }), ({ content }) => real(content)))
    .tool(Abort, ({ n }) => real(n === 3 ? new AbortTurn({ message: "Stop." }) : Effect.fail("No.")))
    .sessionPack("pack", () => ({ tools: [Plugin.tool(Packed, () => real("packed"))], residents: { note: "Note." } }))
    .controlTool(
      Finish,
      () =>
        ({ n }) =>
          Decision.finish(`Finished ${n}.`)
    )
    .controlTool(
      Plan,
      () =>
        ({ n }) =>
          Decision.callTools([{ name: "slow", arguments: { n } }])
    )
    .policy("look first", ({ replies, prompt }) =>
      replies.length === 0 && prompt === "<<Hello>>"
        ? Decision.callTools([{ name: Look.name, arguments: { id: "7" } }])
        : undefined
    )
    .systemPrompt("clock", () => isoTime)
    .buildPrompt("quote", ({ envelope }) => (Envelope.content(envelope) === "Hello" ? "<Hello>" : undefined))
    .around(RunModel, "quote", (input, next) =>
      next(input.prompt === "<Hello>" ? { ...input, prompt: "<<Hello>>" } : input)
    )
    .reminder("steps", ({ replies }) => `Step ${replies.length}.`)
    .reminderProvider("news", () => real(`News ${seen.real}.`), { seams: ["session_start", "turn_intake"] })
    .beforeLlmCall("cap", (request) => ({ ...request, maxTokens: 99 }))
    .around(ModelCall, "sign", (request, next) =>
      Stream.map(next(request), (event) =>
        event.kind === "reply"
          ? {
              ...event,
              message: { ...event.message, content: [...event.message.content, { type: "text", text: "!" }] }
            }
          : event
      )
    )
    .beforeToolCall("round", ({ name, arguments: { n } }) =>
      ToolCall.proceed(name === "slow" && n === 2 ? { n: 1 } : undefined)
    )
    .afterToolCall("mark", (_call, { content }) => ToolCall.replace(`${content} (seen)`))
    .toolResultTransform("wrap", ({ status, content }) => ({ status, content: `[${content}]` }))
    .guard("no threes", (action) =>
      action.isCallTo(Nested) && action.arguments.n === 3 ? Verdict.deny("No") : Verdict.allow
    )
    .dispatchOutbound("send", real)
  const plugins = [refunding, over(0), busy, counting(1), spill, tapes]
  return {
    agents: [Agent.make({ name: "desk", plugins, limits: { contextTokens: 1_600 } })],
    config: { spill: { threshold: 100, preview: 20 } },
    world,
    laws: []
  }
}

const Handoff = Tool.make("tape.handoff", {
  parameters: Schema.Struct({ name: Schema.Literal("phase"), summary: Schema.Literals(["One.", "Two."]) })
})

// If the write that records such an error fails, the turn recovers from it and the tape does not say why.
const mayGoUnrecorded = (plan) =>
  plan.some(({ kind }) => kind === "store") &&
  plan.some(({ reason }) => reason === "context-overflow" || reason === "invalid-request")

export const scenarios = Generate.scenario({
  faults: Arbitrary.filter(Generate.faults, (plan) => !mayGoUnrecorded(plan)),
  tools: [Refund, Look, Slow, Nested, Abort, Packed, Finish, Plan, Handoff]
})
