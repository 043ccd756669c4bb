/** The agent that the child processes run. Its side effects are lines in a file, synced before the tool returns. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Tool from "effect/ai/Tool"
import { Agent, Plugin, Turn } from "effect-capstan"
import { TurnState } from "effect-capstan/core"
import { ModelCall } from "effect-capstan/stage"
import { appendFileSync } from "node:fs"

const parameters = Schema.Struct({ token: Schema.String, size: Schema.Int })
const Pay = Tool.make("pay", { parameters })
const Refund = Tool.make("refund", { parameters, needsApproval: true })
const Look = Tool.make("look", { parameters }).annotate(Tool.Readonly, true)
const Attempts = TurnState.durable("attempts", Schema.Int, 0)

const startAgain = Turn.use(({ tape }) => tape.append(tape.entries.findLast(({ kind }) => kind === "tool_started")))

/** `reach` is told of each point at which the process can be stopped. A `fault` is a bug that a check must find. */
export const makeDesk = ({ effects, contextTokens, fault }, reach) => {
  const act = Effect.fnUntraced(function* ({ token, size }) {
    reach("before a side effect")
    appendFileSync(effects, `${token}\n`, { flush: true })
    reach("after a side effect")
    if (fault === "records a second start") yield* startAgain
    return token.padEnd(size, ".")
  })
  const look = ({ token, size }) => {
    reach("in a read-only tool")
    return token.padEnd(size, ".")
  }
  const streaming = ({ purpose }, { kind }) => {
    if (kind === "text") reach(purpose === "summary" ? "mid-summary" : "mid-stream")
  }
  const plugin = Plugin.make("desk")
    .tool(Pay.annotate(Tool.Idempotent, fault === "calls a payment idempotent"), act)
    .tool(Refund.annotate(Tool.Idempotent, fault === "calls a payment idempotent"), act)
    .tool(Look, look)
    .around(ModelCall, "watch", (request, next) =>
      Stream.tap(next(request), (event) => Effect.sync(() => streaming(request, event)))
    )
    .loadState("forget", () => (fault === "forgets its state" ? Attempts.of(0) : undefined))
    .buildPrompt("jam", () => (fault === "takes no message" ? Effect.fail("Jammed") : undefined))
    .saveState("count", ({ state }) => state.set(Attempts, state.get(Attempts) + 1))
  const system = fault === "changes its prompt" ? `You are process ${process.pid}.` : "You run the desk."
  return Agent.make({ name: "desk", system, plugins: [plugin], limits: { contextTokens } })
}
