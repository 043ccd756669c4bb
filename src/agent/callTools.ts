/** Carries out a step's tool calls, and records each result as it finishes. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { isDeepStrictEqual } from "node:util"
import { AbortTurn, LimitError, type TurnError } from "../core/Errors.ts"
import { type AssistantMessage, callsOf, textOf, type ToolCallPart } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import type { PathResult } from "../stage/ToolCall.ts"
import { delegateOf } from "../tape/turns.ts"
import { argumentsOf } from "./arguments.ts"
import { Call, Once } from "./Call.ts"
import type { Mounted, Running } from "./Mounted.ts"
import { outcomeUnknown, resultEntry } from "./results.ts"
import { finish } from "./transforms.ts"
import { isAsking, progressOf, runnableIn, type View, viewOf } from "./View.ts"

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

/** A call that an earlier attempt took as far as an approval or an intent goes on with what was recorded then. */
const stateOf = (running: Running, view: View, call: ToolCallPart, emit: Emit<StreamEvent>) => {
  const { id } = call
  const progress = progressOf(view, id)
  const recorded = progress && Object.freeze({ id, name: progress.name, arguments: progress.arguments })
  const parsed = argumentsOf(call)
  const input = recorded ?? Object.freeze({ id, name: call.name, arguments: Result.getOrElse(parsed, () => ({})) })
  const problem = Result.isFailure(parsed) ? parsed.failure : undefined
  const state: Call = { id, running, emit, parent: undefined, depth: 0, problem, once: new Once(), recorded }
  return { input, state, intent: progress?.kind === "tool_started" ? progress : undefined }
}

const failedTurn = (error: TurnError): PathResult => ({
  status: "error",
  content:
    error instanceof AbortTurn
      ? error.message
      : "The turn failed during this call. It may or may not have taken effect."
})

/** Takes a call along the path, and records its result. A call that is left waiting has none. */
const settle = Effect.fnUntraced(function* (
  running: Running,
  view: View,
  call: ToolCallPart,
  emit: Emit<StreamEvent>,
  restore: <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
) {
  const { agent, tape, meter } = running
  // To fail here would cut short the calls that have begun. The loop's next check fails, once they have ended.
  if (meter.isOutOfTime) return undefined
  const { input, state, intent } = stateOf(running, view, call, emit)
  const began = agent.metrics.now()
  const mayStart = intent === undefined || (intent.repeatable && agent.tools.get(intent.name)?.value.isRepeatable)
  const path = mayStart ? Effect.provideService(agent.callTool(input), Call, state) : Effect.succeed(outcomeUnknown)
  const record = (result: PathResult) => {
    const final = finish(agent.transforms, state.reached ?? input, result)
    return Effect.tap(agent.transforms.length === 0 ? final : restore(final), (each) => {
      agent.metrics.toolEnded(agent.tools, call.name, each.status, began)
      return tape.append(resultEntry(call, each, state.stopped))
    })
  }

  const outcome = yield* Effect.result(restore(path))
  // Whatever middleware makes of it, a call that has asked for approval waits for the answer.
  if (Result.isSuccess(outcome)) return state.waiting === undefined ? yield* record(outcome.success) : undefined

  const error = outcome.failure
  const now = viewOf(tape.entries)
  const isOpen =
    isAsking(now, call.id) || (!(error instanceof AbortTurn) && delegateOf(now.entries, call.id) !== undefined)
  const result = isOpen ? undefined : yield* Effect.orElseSucceed(record(failedTurn(error)), () => undefined)
  // Its message is a result too, which a transform may have redacted.
  const isChanged = error instanceof AbortTurn && result !== undefined && result.content !== error.message
  return yield* isChanged ? new AbortTurn({ message: textOf(result.content), cause: error }) : Effect.fail(error)
})

export const callTools = Effect.fnUntraced(function* (running: Running, view: View, emit: Emit<StreamEvent>) {
  yield* checkRepeats(running.agent, view)
  yield* running.meter.checkTime()
  const carryOut = (call: ToolCallPart) => {
    const settling = Effect.uninterruptibleMask((restore) => settle(running, view, call, emit, restore))
    return Effect.flatMap(running.agent.traceTool?.(running.agent, call, settling) ?? settling, (result) =>
      result === undefined
        ? Effect.void
        : emit([{ kind: "tool_result", id: call.id, name: call.name, status: result.status, content: result.content }])
    )
  }
  const calls = runnableIn(view)
  const concurrency = Math.min(running.agent.limits.concurrency, calls.length)
  yield* Effect.forEach(calls, carryOut, { concurrency, discard: true })
})
