/** Carries out a step's tool calls, and records each result as it finishes. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { isDeepStrictEqual } from "node:util"
import { AbortTurn, LimitError, type TurnError } from "../core/Errors.ts"
import { type AssistantMessage, callsOf, type ToolCallPart } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import type { ToolCallInput, ToolResult } from "../stage/ToolCall.ts"
import { argumentsOf } from "./arguments.ts"
import { Call, Once } from "./Call.ts"
import type { Mounted, Running } from "./Mounted.ts"
import { outcomeUnknown, resultEntry } from "./results.ts"
import { transformed } from "./transforms.ts"
import { intentOf, type View } from "./View.ts"

const asked = (reply: AssistantMessage) =>
  callsOf(reply).map((call) => [call.name, Result.getOrElse(argumentsOf(call), () => call.arguments)])

const checkRepeats = ({ limits: { repeats }, name }: Mounted, { replies, openCalls }: View) => {
  const [last, ...before] = replies.slice(-repeats - 1).reverse()
  if (last === undefined || before.length < repeats) return Effect.void
  const calls = asked(last)
  if (!before.every((reply) => isDeepStrictEqual(asked(reply), calls))) return Effect.void
  const message = `The model of agent "${name}" repeated the same call to "${openCalls[0]?.name}" in more than ${repeats} steps in a row. Raise limits.repeats if that is intended.`
  return Effect.fail(new LimitError({ reason: "repeats", message }))
}

const inputOf = ({ id, name }: ToolCallPart, parsed: ReturnType<typeof argumentsOf>): ToolCallInput =>
  Object.freeze({ id, name, arguments: Result.getOrElse(parsed, () => ({})) })

const throughPath = (agent: Mounted, view: View, input: ToolCallInput, problem: string | undefined) => {
  const intent = intentOf(view, input)
  // A hook may have sent the call to another tool than the one that the model named.
  if (intent?.kind === "tool_started" && !agent.tools.get(intent.name)?.value.isRepeatable)
    return Effect.succeed(outcomeUnknown)
  const call: Call = { id: input.id, parent: undefined, depth: 0, problem, once: new Once() }
  return Effect.provideService(agent.callTool(input), Call, call)
}

const failedTurn = (error: TurnError): ToolResult => ({
  status: "error",
  content:
    error instanceof AbortTurn
      ? error.message
      : "The turn failed during this call. It may or may not have taken effect."
})

export const callTools = Effect.fnUntraced(function* ({ agent, tape }: Running, view: View, emit: Emit<StreamEvent>) {
  yield* checkRepeats(agent, view)
  const carryOut = (call: ToolCallPart) => {
    const parsed = argumentsOf(call)
    const input = inputOf(call, parsed)
    return Effect.uninterruptibleMask((restore) => {
      const transform = (result: ToolResult) =>
        agent.transforms.length === 0 ? Effect.succeed(result) : restore(transformed(agent.transforms, input, result))
      const record = (result: ToolResult) =>
        Effect.tap(transform(result), (final) => tape.append(resultEntry(call, final)))
      return restore(throughPath(agent, view, input, Result.isFailure(parsed) ? parsed.failure : undefined)).pipe(
        Effect.tapError((error) => Effect.ignore(record(failedTurn(error)))),
        Effect.flatMap(record)
      )
    }).pipe(
      Effect.flatMap(({ status, content }) =>
        emit([{ kind: "tool_result", id: call.id, name: call.name, status, content }])
      )
    )
  }
  const concurrency = Math.min(agent.limits.concurrency, view.openCalls.length)
  yield* Effect.forEach(view.openCalls, carryOut, { concurrency, discard: true })
})
