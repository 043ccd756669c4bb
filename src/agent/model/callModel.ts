/** Carries out a step's model call, making room for it first if it needs that. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { errorJson, isProviderError, LimitError, ProviderError } from "../../core/Errors.ts"
import { CALL_ID_LENGTH, Ids } from "../../core/Ids.ts"
import { type AssistantMessage, callsOf, type ToolCallPart } from "../../core/Message.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import type { Emit } from "../../stage/emitting.ts"
import { currentModel } from "../../stage/Model.ts"
import type { Draft } from "../../tape/Entry.ts"
import { formatFor } from "../../tape/context/requests.ts"
import type { Attempt } from "../Attempt.ts"
import { contextTokensOf } from "../budget/Budget.ts"
import { changeOfSetup, steered } from "../conversation.ts"
import { argumentsOf, callEvent } from "../tools/arguments.ts"
import type { View } from "../View.ts"
import { compact } from "./compaction.ts"
import { type Composed, contextOf, contextSupposing } from "./context.ts"
import { remediesFor } from "./refusals.ts"
import { send } from "./send.ts"
import { estimate, sizeOf } from "./size.ts"
import { ownName, shownTools } from "../tools/finding.ts"
import type { MountedAgent } from "../MountedAgent.ts"

/** The share of `contextTokens` at which context is compacted, and the least that must be gained by it. */
const [FULL, WORTHWHILE] = [0.8, 0.1]

const isCutOff = (call: ToolCallPart) => call.arguments.trim() === "" || Result.isFailure(argumentsOf(call))

/** A provider's ids may be empty or repeat, so each call gets one of ours. */
const withOwnIds = (
  { message, finish }: ModelReply,
  agent: MountedAgent,
  mint: (length: number) => string
): AssistantMessage => ({
  ...message,
  content: message.content.map((part) => {
    if (part.type !== "tool_call") return part
    const truncated = finish === "length" && part === callsOf(message).at(-1) && isCutOff(part)
    return {
      ...part,
      name: ownName(agent, part.name),
      id: mint(CALL_ID_LENGTH),
      providerId: part.id || undefined,
      ...(truncated && { truncated })
    }
  })
})

interface Step {
  readonly attempt: Attempt
  readonly view: View
  readonly system: string
  /** The tokens that a request may hold. */
  readonly limit: number
  readonly emit: Emit<StreamEvent>
}

const requestOf = ({ attempt: { agent, tape }, system }: Step, { messages }: Composed): ModelRequest =>
  Object.freeze({
    purpose: "step",
    system,
    messages,
    tools: shownTools(agent, tape.entries),
    ...formatFor(tape.entries, agent.output?.jsonSchema)
  })

/** Sends a request and records its reply. The entries that it supposed are recorded once it has been accepted. */
const exchange = Effect.fnUntraced(function* (step: Step, context: Composed, trial: ReadonlyArray<Draft> = []) {
  const { attempt, system } = step
  const { agent, tape } = attempt
  const request = requestOf(step, context)
  // A search for tools changes them within a turn.
  if (request.tools !== agent.specs)
    yield* tape.appendLazily(...changeOfSetup(attempt, (yield* currentModel).id, system))
  attempt.loop.streamed = { from: tape.entries.length, text: "" }
  const { reply, entry, event } = yield* send(attempt, request, context, step.emit)
  const message = withOwnIds(reply, agent, yield* Ids)
  const calls = callsOf(message)
  // A reply with calls is committed with the first intent or result. Before that, nothing has taken effect.
  yield* (calls.length > 0 ? tape.appendLazily : tape.append)(...trial, entry, { kind: "message", message })
  yield* step.emit([event, ...calls.map(callEvent)])
})

const isRefusal = (error: unknown): error is ProviderError =>
  isProviderError(error, "invalid-request") && !error.isRetryable

/** The estimate is the measure of what can be cut, so the room is scaled by how far it is from the reported size. */
const withRoom = Effect.fnUntraced(function* (step: Step, context: Composed, size: number) {
  const { attempt, view, limit } = step
  const room = limit * Math.min(1, estimate(requestOf(step, context)) / size)
  const why = yield* compact(attempt, view, { room, least: size > limit ? 0 : room * WORTHWHILE }, step.emit).pipe(
    Effect.catchIf(
      (error) => (isRefusal(error) || isProviderError(error, "incomplete")) && size <= limit,
      () => Effect.succeed("the model would not summarise it")
    )
  )
  const after = why === undefined ? yield* contextOf(attempt, view) : context
  const left = estimate(requestOf(step, after))
  if (left <= limit) return after
  const message = `The context of agent "${attempt.agent.name}" holds about ${left} tokens, over its limit of ${limit}, and cannot shrink: ${why ?? "what is always kept is too large"}. Send a shorter message, or raise limits.contextTokens.`
  return yield* new LimitError({ reason: "context", message })
})

const afterOverflow = Effect.fnUntraced(function* (step: Step, context: Composed, error: ProviderError) {
  const room = Math.min(step.limit, estimate(requestOf(step, context)))
  const why = yield* compact(step.attempt, step.view, { room, least: 0 }, step.emit)
  if (why !== undefined) {
    const message = `${error.message} The context cannot shrink: ${why}.`
    return yield* new ProviderError({ reason: error.reason, status: error.status, message })
  }
  yield* step.emit([{ kind: "error", error: errorJson(error), retrying: true }])
  yield* exchange(step, yield* contextOf(step.attempt, step.view))
})

/** A session that is refused again is tried with less and less in it. Nothing is cut unless that gets it accepted. */
const afterRefusal = Effect.fnUntraced(function* (step: Step, error: ProviderError) {
  for (const trial of remediesFor(step.attempt.tape.entries)) {
    yield* step.emit([{ kind: "error", error: errorJson(error), retrying: true }])
    const context = yield* contextSupposing(step.attempt, step.view, trial)
    const isAccepted = yield* Effect.catchIf(Effect.as(exchange(step, context, trial), true), isRefusal, () =>
      Effect.succeed(false)
    )
    if (!isAccepted) continue
    const cut = trial
      .map((entry) => (entry.kind === "hidden" ? `entry ${entry.target}` : "all earlier turns"))
      .join(", ")
    return yield* Effect.logWarning(
      `The provider refused this session until it left out ${cut}. The tape still has it all.`
    )
  }
  return yield* error
})

const withinLimit = Effect.fnUntraced(function* (step: Step) {
  const { attempt, view } = step
  const whole = yield* contextOf(attempt, view)
  const size = sizeOf(requestOf(step, whole), attempt.tape.entries)
  const context = size > step.limit * FULL ? yield* withRoom(step, whole, size) : whole
  yield* Effect.catch(exchange(step, context), (error) =>
    error instanceof ProviderError && error.reason === "context-overflow"
      ? afterOverflow(step, context, error)
      : Effect.fail(error)
  )
})

export const callModel = Effect.fnUntraced(function* (
  attempt: Attempt,
  before: View,
  system: string,
  emit: Emit<StreamEvent>
) {
  yield* attempt.meter.step(before.replies.length)
  const limit = yield* contextTokensOf(attempt.agent.limits, yield* currentModel)
  const step: Step = { attempt, view: yield* steered(attempt, before), system, limit, emit }
  yield* Effect.catchIf(withinLimit(step), isRefusal, (error) => afterRefusal(step, error))
})
