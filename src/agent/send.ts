/** One call through the `ModelCall` stage. Nothing of a reply is recorded until it is whole. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { errorJson, StageError } from "../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import { addUsage, unknownUsage } from "../core/Usage.ts"
import { rewrittenBy } from "../stage/compose.ts"
import type { Emit } from "../stage/emitting.ts"
import { OnSend } from "../stage/ModelCall.ts"
import type { EntryOf } from "../tape/Entry.ts"
import type { Composed } from "./context.ts"
import type { Running } from "./Mounted.ts"
import { rewriteOf } from "./rewrite.ts"

/** What a request is recorded against. */
type Origin = Omit<Composed, "messages"> & Pick<EntryOf<"model_call">, "transcript">

/** Records a failure. For a success, it gives the entry, to be committed with what the reply becomes. */
export const send = Effect.fnUntraced(function* (
  { agent, tape, meter }: Running,
  request: ModelRequest,
  origin: Origin,
  emit: Emit<StreamEvent>
) {
  yield* meter.checkCall()
  const clock = yield* Clock.Clock
  const started = clock.currentTimeMillisUnsafe()
  const replies: Array<ModelReply> = []
  let sent = request
  const record = ({ own, by }: Pick<Origin, "own" | "by">) => ({
    kind: "model_call" as const,
    purpose: request.purpose === "step" ? undefined : request.purpose,
    transcript: origin.transcript,
    durationMs: clock.currentTimeMillisUnsafe() - started,
    rewrite: rewriteOf({ ...request, messages: own }, sent, [...by, ...rewrittenBy(sent)])
  })

  yield* Stream.runForEachArray(agent.callModel(request), (events) => {
    const live = events.filter((event) => event.kind !== "reply")
    if (live.length < events.length) replies.push(...events.filter((event) => event.kind === "reply"))
    return Arr.isArrayNonEmpty(live) ? emit(live) : Effect.void
  }).pipe(
    Effect.provideService(OnSend, (final) => void (sent = final)),
    Effect.tapError((error) => {
      agent.metrics.modelEnded(agent.model.id, "error", clock.currentTimeMillisUnsafe() - started)
      return Effect.ignore(
        tape.append({ ...record(origin.ifRefused ?? origin), usage: unknownUsage, error: errorJson(error) })
      )
    })
  )

  const reply = replies.at(-1)
  if (reply === undefined)
    return yield* new StageError({ stage: "ModelCall", message: "ModelCall ended with no reply event." })
  agent.metrics.modelEnded(reply.message.model ?? agent.model.id, "ok", clock.currentTimeMillisUnsafe() - started)
  const usage = replies.map((each) => each.usage).reduce(addUsage)
  const event: StreamEvent = { kind: "usage", ...usage, finish: reply.finish }
  return {
    reply,
    event,
    entry: { ...record(origin), ...meter.charge(sent, { ...reply, usage }), finish: reply.finish }
  }
})
