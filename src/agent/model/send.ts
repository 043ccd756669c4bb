/** One call through the `ModelCall` stage. A reply is recorded here only once it is whole. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { marksOf } from "../../core/Edit.ts"
import { errorJson, StageError } from "../../core/Errors.ts"
import type { Message } from "../../core/Message.ts"
import type { ModelReply, ModelRequest } from "../../core/ModelRequest.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { addUsage, unknownUsage } from "../../core/Usage.ts"
import { A_LAYER, editsOf, rewrittenBy } from "../../stage/attribution.ts"
import type { Emit } from "../../stage/emitting.ts"
import { currentModel } from "../../stage/Model.ts"
import { ModelCall, OnSend } from "../../stage/ModelCall.ts"
import type { EntryOf, Retry, Rewrite } from "../../tape/Entry.ts"
import { asRanges } from "../../tape/context/requests.ts"
import { Attempt, CalledByLoop } from "../Attempt.ts"
import type { Composed } from "./context.ts"

const runsOf = (own: ReadonlyArray<Message>, sent: ReadonlyArray<Message>) => {
  const indexes = new Map(own.map((message, index) => [message, index]))
  return asRanges(sent, (message) => indexes.get(message))
}

const isSame = <A>(a: ReadonlyArray<A>, b: ReadonlyArray<A>) =>
  a === b || (a.length === b.length && a.every((item, index) => item === b[index]))

/** How a request that was sent differs from the one that the tape gives, if it does, so that it need not be stored whole. */
const rewriteOf = (own: ModelRequest, sent: ModelRequest, by: ReadonlyArray<string>): Rewrite | undefined => {
  const { system, tools, messages, purpose: _purpose, ...rest } = sent
  const settings = Object.entries(rest).filter(
    ([name, value]) => value !== undefined && value !== Reflect.get(own, name)
  )
  const changes = {
    ...(system !== own.system && { system }),
    ...(!isSame(tools, own.tools) && { tools: tools.map((tool) => (own.tools.includes(tool) ? tool.name : tool)) }),
    ...(!isSame(messages, own.messages) && { messages: runsOf(own.messages, messages) }),
    ...(settings.length > 0 && { settings: Object.fromEntries(settings) as Schema.JsonObject })
  }
  // A JSON Schema and a request's settings are JSON, and the tape checks that they are.
  return Object.keys(changes).length === 0 ? undefined : ({ by: by.length > 0 ? by : [A_LAYER], ...changes } as Rewrite)
}

/** What a request is recorded against. */
type Origin = Omit<Composed, "messages"> & Pick<EntryOf<"model_call">, "transcript">

const joinReplies = (first: ModelReply, second: ModelReply): ModelReply => ({
  ...second,
  usage: addUsage(first.usage, second.usage),
  cost: first.cost === undefined || second.cost === undefined ? undefined : first.cost + second.cost
})

/** Records a failure. For a success, it gives the entry, to be committed with what the reply becomes. */
export const send = Effect.fnUntraced(function* (
  { agent, tape, meter }: Attempt,
  request: ModelRequest,
  origin: Origin,
  emit: Emit<StreamEvent>
) {
  const model = yield* currentModel
  yield* meter.checkCall(model)
  const clock = yield* Clock.Clock
  const started = clock.currentTimeMillisUnsafe()
  const replies: Array<ModelReply> = []
  const retries: Array<Retry> = []
  const elapsed = () => clock.currentTimeMillisUnsafe() - started
  let [sent, wasSent] = [request, false]
  /** The replies since the last attempt was given up, as one. Middleware may have called the model several times. */
  const takeReply = (): ModelReply | undefined => {
    const all = replies.splice(0)
    for (const error of all.flatMap(({ refused = [] }) => refused)) retries.push({ error })
    return all.length === 0 ? undefined : all.reduce(joinReplies)
  }
  const discard = (reply = takeReply()) => reply && meter.charge(model, sent, reply, true)
  const record = ({ own, by }: Pick<Origin, "own" | "by">) => ({
    kind: "model_call" as const,
    purpose: request.purpose === "step" ? undefined : request.purpose,
    transcript: origin.transcript,
    durationMs: elapsed(),
    retries: retries.length > 0 ? retries : undefined,
    unsent: !wasSent || undefined,
    rewrite: rewriteOf({ ...request, messages: own }, sent, [...by, ...rewrittenBy(sent)]),
    edits: marksOf([...(origin.edits ?? []), ...editsOf(sent)])
  })

  yield* Stream.runForEachArray(ModelCall.run(request), (events) => {
    for (const event of events) {
      if (event.kind === "reply") replies.push(event)
      else if (event.kind === "error") {
        const { error, waitMs } = event
        retries.push({ charge: discard(), error, waitMs, afterMs: waitMs ? elapsed() : undefined })
      }
    }
    const live = events.filter((event) => event.kind !== "reply")
    return Arr.isArrayNonEmpty(live) ? emit(live) : Effect.void
  }).pipe(
    Effect.provideService(OnSend, (final) => void ([sent, wasSent] = [final, true])),
    Effect.provideService(CalledByLoop, ModelCall),
    Effect.tapError((error) => {
      agent.metrics.modelEnded(model.id, "error", elapsed())
      const charge = discard() ?? { usage: unknownUsage }
      return Effect.ignore(tape.append({ ...record(origin.ifRefused ?? origin), ...charge, error: errorJson(error) }))
    })
  )

  const authors = [...rewrittenBy(replies.at(-1))]
  const reply = takeReply()
  if (reply === undefined)
    return yield* new StageError({ stage: "ModelCall", message: "ModelCall ended with no reply event." })
  agent.metrics.modelEnded(reply.message.model ?? model.id, "ok", elapsed())
  const { finish, maxTokens = sent.maxTokens } = reply
  if (finish === "other")
    yield* Effect.logWarning(
      `${reply.message.model ?? model.id} stopped for an unknown reason, so its reply may be unfinished.`
    )
  const usage = retries.reduce((sum, { charge }) => (charge ? addUsage(sum, charge.usage) : sum), reply.usage)
  const event: StreamEvent = { kind: "usage", ...usage, finish }
  const continuable = (finish === "length" && maxTokens === undefined) || undefined
  const answeredBy = wasSent ? undefined : authors.shift()
  const ending = { finish, continuable, answeredBy, replacedBy: authors.length > 0 ? authors : undefined }
  return { reply, event, entry: { ...record(origin), ...meter.charge(model, sent, reply), ...ending } }
})
