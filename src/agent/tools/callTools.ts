/** Makes tool calls, the model's and those from code, and records each result as it finishes. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import { isDeepStrictEqual } from "node:util"
import { clip } from "../../core/text/clip.ts"
import { AbortTurn, LimitError, type TurnError } from "../../core/Errors.ts"
import { CALL_ID_LENGTH, Ids } from "../../core/Ids.ts"
import { type AssistantMessage, callsOf, textOf, type ToolCallPart } from "../../core/Message.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { wireName } from "../../core/text/wireName.ts"
import type { Emit } from "../../stage/emitting.ts"
import type { Link } from "../../stage/middleware.ts"
import { delegateOf, type OpenCall } from "../../tape/turns.ts"
import { Attempt, CalledByLoop } from "../Attempt.ts"
import { MAX_CALL_DEPTH } from "../budget/Budget.ts"
import type { MountedAgent } from "../MountedAgent.ts"
import { traceTool } from "../observe/spans.ts"
import { isAsking, progressOf, runnableIn, type View, viewOf } from "../View.ts"
import { argumentsOf, callEvent } from "./arguments.ts"
import { Call, type CallProgress, Once } from "./Call.ts"
import { notRun } from "./check.ts"
import { inOrder } from "./order.ts"
import { mendedArguments } from "./repair.ts"
import {
  cancelled,
  outcomeUnknown,
  type PathResult,
  resultEntry,
  type ToolCallInput,
  type ToolResult,
  TURN_FAILED
} from "./results.ts"
import { HELD, recorderFor, ToolCall } from "./ToolCall.ts"
import { finalResult } from "./transforms.ts"

/** Stops a model that makes the same calls once more, although they have given the same results each time. */
const checkRepeats = ({ limits: { repeats }, name }: MountedAgent, { entries, replies, openCalls }: View) => {
  const [last, ...before] = replies.slice(-repeats - 1).reverse()
  if (last === undefined || before.length < repeats) return Effect.void
  const isAlike = (these: ReadonlyArray<AssistantMessage>, partOf: (call: ToolCallPart) => unknown) =>
    these.every((reply) => isDeepStrictEqual(callsOf(reply).map(partOf), callsOf(these[0]!).map(partOf)))
  const asked = (call: ToolCallPart) => [call.name, Result.getOrElse(argumentsOf(call), () => call.arguments)]
  if (!isAlike([last, ...before], asked)) return Effect.void
  const results = new Map(
    entries.flatMap((entry) =>
      entry.kind === "message" && entry.message.role === "tool" ? [[entry.message.callId, entry.message.content]] : []
    )
  )
  if (!isAlike(before, ({ id }) => results.get(id))) return Effect.void
  const message = `The model of agent "${name}" repeated the same call to "${openCalls[0]?.name}" in more than ${repeats} steps in a row, and got the same result each time. Raise limits.repeats if that is intended.`
  return Effect.fail(new LimitError({ reason: "repeats", message }))
}

/** A call that an earlier attempt took as far as an approval or an intent goes on with what was recorded then. */
const stateOf = (attempt: Attempt, view: View, call: ToolCallPart, emit: Emit<StreamEvent>, isHeld: boolean) => {
  const { id } = call
  const progress = progressOf(view, id)
  const recorded = progress && Object.freeze({ id, name: progress.name, arguments: progress.arguments })
  // Hooks see the arguments mended, so that none can be got past by a value in another form.
  const parsed = mendedArguments(attempt.agent, call)
  const input = recorded ?? Object.freeze({ id, name: call.name, arguments: Result.getOrElse(parsed, () => ({})) })
  const problem = Result.isFailure(parsed) ? parsed.failure : undefined
  const state: Call = {
    id,
    attempt,
    emit,
    parent: undefined,
    depth: 0,
    problem,
    recorded,
    isHeld,
    once: new Once(),
    progress: {}
  }
  return { input, state, intent: progress?.kind === "tool_started" ? progress : undefined }
}

const failedTurn = (error: TurnError): PathResult => ({
  status: "error",
  content: error instanceof AbortTurn ? error.message : TURN_FAILED
})

/** Takes a call along the path, and records its result. A call that is left waiting has none. */
const settle = Effect.fnUntraced(function* (
  attempt: Attempt,
  call: ToolCallPart,
  { input, state, intent }: ReturnType<typeof stateOf>,
  restore: <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
) {
  const { agent, tape, meter } = attempt
  // To fail here would cut short the calls that have begun. The loop's next check fails, once they have ended.
  if (meter.isOutOfTime) return undefined
  const began = agent.metrics.now()
  const mayStart = intent === undefined || (intent.repeatable && agent.tools.get(intent.name)?.value.isRepeatable)
  const path = mayStart
    ? ToolCall.run(input).pipe(Effect.provideService(Call, state), Effect.provideService(CalledByLoop, ToolCall))
    : Effect.succeed(outcomeUnknown)
  const { progress } = state
  const record = (result: PathResult) => {
    const final = finalResult(agent.transforms, progress.reached ?? input, result, progress)
    return Effect.tap(agent.transforms.length === 0 ? final : restore(final), (each) => {
      agent.metrics.toolEnded(agent.tools, call.name, each.status, began)
      const { name, arguments: args } = progress.reached ?? input
      const isPinned = each.status === "ok" && agent.tools.get(name)?.value.isPinned
      const pinned = isPinned ? clip(`${wireName(name)} ${JSON.stringify(args)}`, 200) : undefined
      return recorderFor(attempt, name)(resultEntry(call, each, progress, pinned))
    })
  }

  // A call with nothing to show gets its result when the turn ends.
  const keepPartial = () => {
    if (progress.partial === undefined) return Effect.void
    const result = { ...cancelled, content: `${textOf(cancelled.content)}\n${progress.partial}` }
    return finalResult(agent.transforms, progress.reached ?? input, result, progress).pipe(
      Effect.flatMap((final) => tape.append(resultEntry(call, final, { replacedBy: progress.replacedBy }))),
      Effect.ignore({ log: true })
    )
  }

  const outcome = yield* Effect.result(Effect.onInterrupt(restore(path), keepPartial))
  // Whatever middleware makes of it, a call that has asked for approval waits for the answer.
  if (Result.isSuccess(outcome)) return progress.waiting === undefined ? yield* record(outcome.success) : undefined

  const error = outcome.failure
  const now = viewOf(tape.entries)
  const isOpen =
    isAsking(now, call.id) || (!(error instanceof AbortTurn) && delegateOf(now.entries, call.id) !== undefined)
  const result = isOpen ? undefined : yield* Effect.orElseSucceed(record(failedTurn(error)), () => undefined)
  // Its message is a result too, which a transform may have redacted.
  const isChanged = error instanceof AbortTurn && result !== undefined && result.content !== error.message
  return yield* isChanged ? new AbortTurn({ message: textOf(result.content), cause: error }) : Effect.fail(error)
})

/** Gives whether a call is held behind one that waits, in which case nothing more can be done now. */
export const callTools = Effect.fnUntraced(function* (attempt: Attempt, view: View, emit: Emit<StreamEvent>) {
  yield* checkRepeats(attempt.agent, view)
  yield* attempt.meter.checkTime()
  let isAnyHeld = false
  const carryOut = Effect.fnUntraced(function* (call: ToolCallPart, isHeld: boolean) {
    const { id, name } = call
    const prepared = stateOf(attempt, view, call, emit, isHeld)
    const settling = Effect.uninterruptibleMask((restore) => settle(attempt, call, prepared, restore))
    const result = yield* traceTool(attempt.agent.tools.get(name)?.owner, call, settling)
    isAnyHeld ||= prepared.state.progress.waiting === HELD
    if (result !== undefined)
      yield* emit([{ kind: "tool_result", id, name, status: result.status, content: result.content }])
    return result !== undefined
  })
  const calls: ReadonlyArray<OpenCall> = runnableIn(view)
  for (const call of calls) if (call.isLate) yield* emit([callEvent(call)])
  const concurrency = Math.min(attempt.agent.limits.concurrency, calls.length)
  yield* Effect.forEach(calls, inOrder(attempt, view.openCalls, calls, carryOut), { concurrency, discard: true })
  return yield* Effect.as(attempt.tape.sync, isAnyHeld)
})

/** Takes a call from code through the hooks and the path, under an id of its own, and records its result. */
const callFromCode = Effect.fnUntraced(function* (
  given: ToolCallInput,
  next: (call: ToolCallInput) => Effect.Effect<PathResult, TurnError>
) {
  const [attempt, parent] = [yield* Attempt, yield* Call]
  const { agent, meter, tape } = attempt
  yield* meter.checkTime()
  const depth = (parent?.depth ?? 0) + 1
  if (depth > MAX_CALL_DEPTH) return notRun(`Tools may call tools at most ${MAX_CALL_DEPTH} levels deep.`)
  const input = { ...given, id: (yield* Ids)(CALL_ID_LENGTH) }
  const { id, name } = input
  const progress: CallProgress = {}
  const began = agent.metrics.now()
  const record = ({ status, content }: ToolResult) => {
    agent.metrics.toolEnded(agent.tools, name, status, began)
    const { replacedBy, stopped } = progress
    return tape.append({ kind: "tool_finished", callId: id, name, status, content, stopped, replacedBy })
  }
  const path = Effect.provideService(next(input), Call, {
    id,
    attempt,
    parent,
    depth,
    once: new Once(),
    progress
  }).pipe(
    Effect.flatMap((result) =>
      finalResult(agent.transforms, { ...(progress.reached ?? input), isFromCode: true }, result, progress)
    ),
    Effect.onExit((exit) => (Exit.isSuccess(exit) ? record(exit.value) : Effect.ignore(record(outcomeUnknown))))
  )
  return yield* traceTool(agent.tools.get(name)?.owner, input, path)
})

/** The outermost middleware of `ToolCall`. The loop records its own calls, and this records any other. */
export const recordingCallsFromCode: Link<ToolCallInput, Effect.Effect<PathResult, TurnError>> = {
  run: (input, next, _stop, services) =>
    Context.get(services, CalledByLoop) === ToolCall
      ? Effect.provideService(next(input), CalledByLoop, undefined)
      : callFromCode(input, next)
}
