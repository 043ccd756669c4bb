/** Carries out a step's model call, making room for it first if it needs that. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { errorJson, LimitError, ProviderError } from "../core/Errors.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import { type AssistantMessage, callsOf, type ToolCallPart } from "../core/Message.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Emit } from "../stage/emitting.ts"
import { argumentsOf, callEvent } from "./arguments.ts"
import { compact } from "./compaction.ts"
import { compose, type Composed } from "./context.ts"
import { checkSteps } from "./Limits.ts"
import type { Running } from "./Mounted.ts"
import { send } from "./send.ts"
import { estimate, sizeOf } from "./size.ts"
import { suspectsIn } from "./suspects.ts"
import type { View } from "./View.ts"

/** The share of `contextTokens` at which context is compacted, and the least that must be gained by it. */
const [FULL, WORTHWHILE] = [0.8, 0.1]

const isCutOff = (call: ToolCallPart) => call.arguments.trim() === "" || Result.isFailure(argumentsOf(call))

/** A provider's ids may be empty or repeat, so each call gets one of ours. */
const withOwnIds = ({ message, finish }: ModelReply, mint: (length: number) => string): AssistantMessage => ({
  ...message,
  content: message.content.map((part) => {
    if (part.type !== "tool_call") return part
    const truncated = finish === "length" && part === callsOf(message).at(-1) && isCutOff(part)
    return { ...part, id: mint(CALL_ID_LENGTH), providerId: part.id || undefined, ...(truncated && { truncated }) }
  })
})

interface Step {
  readonly running: Running
  readonly view: View
  readonly system: string
  readonly emit: Emit<StreamEvent>
}

const requestOf = ({ running, system }: Step, { messages }: Composed): ModelRequest =>
  Object.freeze({ purpose: "step", system, messages, tools: running.agent.specs })

/** Sends a request and records its reply. What the request left out is hidden once it has been accepted. */
const exchange = Effect.fnUntraced(function* (step: Step, context: Composed, hiding: ReadonlyArray<number> = []) {
  const { reply, entry, event } = yield* send(step.running, requestOf(step, context), context, step.emit)
  const message = withOwnIds(reply, yield* Ids)
  const reason = "The provider refused the session with this, and accepted it without."
  const hidden = hiding.map((target) => ({ kind: "hidden", target, reason }) as const)
  yield* step.running.tape.append(...hidden, entry, { kind: "message", message })
  yield* step.emit([event, ...callsOf(message).map(callEvent)])
})

/** The estimate is the measure of what can be cut, so the room is scaled by how far it is from the reported size. */
const withRoom = Effect.fnUntraced(function* (step: Step, context: Composed, size: number) {
  const { running, view } = step
  const limit = running.agent.limits.contextTokens
  const room = limit * Math.min(1, estimate(requestOf(step, context)) / size)
  const why = yield* compact(running, view, { room, least: size > limit ? 0 : room * WORTHWHILE }, step.emit)
  const after = why === undefined ? yield* compose(running, view) : context
  const left = estimate(requestOf(step, after))
  if (left <= limit) return after
  const message = `The context of agent "${running.agent.name}" holds about ${left} tokens, over its limit of ${limit}, and cannot shrink: ${why ?? "what is always kept is too large"}. Send a shorter message, or raise limits.contextTokens.`
  return yield* new LimitError({ reason: "context", message })
})

const afterOverflow = Effect.fnUntraced(function* (step: Step, context: Composed, error: ProviderError) {
  const room = Math.min(step.running.agent.limits.contextTokens, estimate(requestOf(step, context)))
  const why = yield* compact(step.running, step.view, { room, least: 0 }, step.emit)
  if (why !== undefined) {
    const message = `${error.message} The context cannot shrink: ${why}.`
    return yield* new ProviderError({ reason: error.reason, status: error.status, message })
  }
  yield* step.emit([{ kind: "error", error: errorJson(error), retrying: true }])
  yield* exchange(step, yield* compose(step.running, step.view))
})

/** A session that is refused a second time is tried without the messages that were new the first time. */
const afterRefusal = Effect.fnUntraced(function* (step: Step, error: ProviderError) {
  const suspects = suspectsIn(step.running.tape.entries)
  if (suspects.length === 0) return yield* error
  yield* step.emit([{ kind: "error", error: errorJson(error), retrying: true }])
  yield* exchange(step, yield* compose(step.running, step.view, suspects), suspects)
  yield* Effect.logWarning(`The provider refused entries ${suspects.join(", ")} of this session, which are now hidden.`)
})

export const callModel = Effect.fnUntraced(function* (
  running: Running,
  view: View,
  system: string,
  emit: Emit<StreamEvent>
) {
  yield* checkSteps(running.agent, view)
  const step: Step = { running, view, system, emit }
  const whole = yield* compose(running, view)
  const size = sizeOf(requestOf(step, whole), running.tape.entries)
  const context = size > running.agent.limits.contextTokens * FULL ? yield* withRoom(step, whole, size) : whole
  yield* Effect.catch(exchange(step, context), (error) => {
    if (!(error instanceof ProviderError)) return Effect.fail(error)
    if (error.reason === "context-overflow") return afterOverflow(step, context, error)
    return error.reason === "invalid-request" ? afterRefusal(step, error) : Effect.fail(error)
  })
})
