/** Carries out a step's model call. Nothing of a reply is recorded until it is whole. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { errorJson, StageError } from "../core/Errors.ts"
import { CALL_ID_LENGTH, Ids } from "../core/Ids.ts"
import { type AssistantMessage, callsOf, type ToolCallPart } from "../core/Message.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import { addUsage, unknownUsage } from "../core/Usage.ts"
import { rewrittenBy } from "../stage/compose.ts"
import type { Emit } from "../stage/emitting.ts"
import { OnSend } from "../stage/ModelCall.ts"
import { argumentsOf, callEvent } from "./arguments.ts"
import { compose } from "./context.ts"
import { checkSteps } from "./Limits.ts"
import type { Running } from "./Mounted.ts"
import { rewriteOf } from "./rewrite.ts"
import type { View } from "./View.ts"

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

export const callModel = Effect.fnUntraced(function* (
  running: Running,
  view: View,
  system: string,
  emit: Emit<StreamEvent>
) {
  const { agent, tape } = running
  yield* checkSteps(agent, view)
  const { own, messages, by } = yield* compose(running, view)
  const request: ModelRequest = Object.freeze({ purpose: "step", system, messages, tools: agent.specs })

  const clock = yield* Clock.Clock
  const started = clock.currentTimeMillisUnsafe()
  const replies: Array<ModelReply> = []
  let sent = request
  const record = () => ({
    kind: "model_call" as const,
    durationMs: clock.currentTimeMillisUnsafe() - started,
    rewrite: rewriteOf({ ...request, messages: own }, sent, [...by, ...rewrittenBy(sent)])
  })

  yield* Stream.runForEachArray(agent.callModel(request), (events) => {
    const live = events.filter((event) => event.kind !== "reply")
    if (live.length < events.length) replies.push(...events.filter((event) => event.kind === "reply"))
    return Arr.isArrayNonEmpty(live) ? emit(live) : Effect.void
  }).pipe(
    Effect.provideService(OnSend, (final) => void (sent = final)),
    Effect.tapError((error) =>
      Effect.ignore(tape.append({ ...record(), usage: unknownUsage, error: errorJson(error) }))
    )
  )

  const reply = replies.at(-1)
  if (reply === undefined)
    return yield* new StageError({ stage: "ModelCall", message: "ModelCall ended with no reply event." })
  const usage = replies.map((each) => each.usage).reduce(addUsage)
  const message = withOwnIds(reply, yield* Ids)
  yield* tape.append({ ...record(), usage, finish: reply.finish }, { kind: "message", message })
  yield* emit([{ kind: "usage", ...usage, finish: reply.finish }, ...callsOf(message).map(callEvent)])
})
