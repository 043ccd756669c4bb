/** Model calls, answered from the tape. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { constVoid } from "effect/Function"
import * as Stream from "effect/Stream"
import { Attempt } from "../../agent/Attempt.ts"
import { ProviderError, type ProviderReason } from "../../core/Errors.ts"
import { type AssistantMessage, textOf } from "../../core/Message.ts"
import type { FinishReason, ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import type { ModelService } from "../../stage/Model.ts"
import { OnSend } from "../../stage/ModelCall.ts"
import { isEmptyReply, type ModelEvent } from "../../stage/retry.ts"
import { asStored } from "../../tape/redaction.ts"
import type { RecordedCall } from "./attempts.ts"
import type { Player } from "./Player.ts"

/** The call that is being replayed, and the last request of it to reach the model. */
const Exchange = Context.Reference<{ readonly call: RecordedCall; sent?: ModelRequest } | undefined>(
  "effect-capstan/testing/Exchange",
  { defaultValue: () => undefined }
)

const UNRECORDED = "a plugin calls the model itself, and no tape records such a call."

export const unrecordedCall = (player: () => Player | undefined): Effect.Effect<never> =>
  Effect.suspend(() => player()?.unrecorded(UNRECORDED) ?? Effect.die(new Error(UNRECORDED)))

const messageOf = ({ entry, next }: RecordedCall): AssistantMessage => {
  if (entry.purpose === undefined && next?.kind === "message" && next.message.role === "assistant") {
    const content = next.message.content.map((part) =>
      part.type === "tool_call" ? { ...part, id: part.providerId ?? "" } : part
    )
    return { ...next.message, content }
  }
  const summary = next?.kind === "anchor" && next.name === "compaction" ? (next.summary ?? "") : ""
  // A summary is trimmed and then clipped, so one that ends in a space was cut short. The `…` keeps that space.
  return { role: "assistant", content: [{ type: "text", text: summary.replace(/\s$/, "$&…") }] }
}

// The tape has the reason and the finish as the adapter gave them.
const play = (call: RecordedCall): Stream.Stream<DeltaEvent | ModelReply, ProviderError> => {
  const { error, finish = "stop", usage, cost, continuable } = call.entry
  if (error !== undefined) {
    const reason = (error.tag === "ProviderError" ? error.reason : "server") as ProviderReason
    return Stream.fail(new ProviderError({ reason, message: error.message }))
  }
  const message = messageOf(call)
  const delta = textOf(message.content)
  // Some limit must be named for a cut reply that was not continued, or it would be continued now.
  const maxTokens = finish === "length" && !continuable ? Infinity : undefined
  const reply: ModelReply = { kind: "reply", message, finish: finish as FinishReason, usage, cost, maxTokens }
  return Stream.fromArray<DeltaEvent | ModelReply>(delta === "" ? [reply] : [{ kind: "text", delta }, reply])
}

export const recordedModel = (player: () => Player | undefined): ModelService => ({
  get id() {
    return player()?.attempt.model ?? "recorded"
  },
  stream: (request) =>
    Exchange.use((exchange) => {
      if (exchange === undefined) return unrecordedCall(player)
      exchange.sent = request
      return Effect.succeed(play(exchange.call))
    }).pipe(Stream.unwrap)
})

/** It stands outside all middleware. The tape has a reply as that left it, so what it makes of it again is dropped. */
export const aroundModelCall =
  (player: () => Player) =>
  <E, R>(request: ModelRequest, next: (request: ModelRequest) => Stream.Stream<ModelEvent, E, R>) =>
    Effect.gen(function* () {
      if ((yield* OnSend) === constVoid) return Stream.provideService(next(request), Exchange, undefined)
      const call = yield* player().beginCall(request)
      const exchange: NonNullable<typeof Exchange.Service> = { call }
      const exit = yield* Effect.exit(Effect.provideService(Stream.runCollect(next(request)), Exchange, exchange))
      // A system prompt, and whatever middleware adds, is sent as it is and recorded redacted.
      yield* player().endCall(call, asStored((yield* Attempt).tape.store, exchange.sent))
      const isAsRecorded =
        Exit.isSuccess(exit) ||
        call.entry.error?.tag === "ProviderError" ||
        isEmptyReply({ message: messageOf(call), finish: "stop" })
      return exchange.sent !== undefined && isAsRecorded ? play(call) : Stream.fromArrayEffect(exit)
    }).pipe(Stream.unwrap<ModelEvent, E | ProviderError, R, never, R>)
