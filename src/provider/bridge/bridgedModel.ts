/** Makes a `Model` of a built `LanguageModel` Layer. */
import { LanguageModel } from "effect/ai/LanguageModel"
import { ModelName, ProviderName } from "effect/ai/Model"
import type * as Response from "effect/ai/Response"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as References from "effect/References"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { ProviderError } from "../../core/Errors.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { DeltaEvent } from "../../core/StreamEvent.ts"
import { Model } from "../../stage/Model.ts"
import { lookUp } from "../catalog.ts"
import { attempt, type Emit, replyFrom } from "../wire/attempt.ts"
import * as Deadline from "../wire/Deadline.ts"
import { negotiator } from "../wire/negotiate.ts"
import { scrubber } from "../wire/scrub.ts"
import { concealer } from "../wire/secrets.ts"
import { failureOf } from "./failure.ts"
import { promptWriter, toolkitOf } from "./prompt.ts"
import { replyOf } from "./reply.ts"

/**
 * The options of `Bridge.layer`. Its timeouts are measured between the parts of a response, since the bridge cannot see
 * bytes.
 */
export interface Options extends Deadline.DeadlineOptions {
  /**
   * The model's id, as `provider:model`. The default is the name of the `effect/ai` `Model`. A Layer with no name gets
   * a new id each time that it is built, so its reasoning is not sent back after a restart.
   */
  readonly id?: string | undefined
  /** Keys to remove from errors and replies. The bridge cannot see the one that its Layer holds. */
  readonly secrets?: ReadonlyArray<Redacted.Redacted> | undefined
}

const idOf = (services: Context.Context<LanguageModel>) =>
  `${Context.getOrElse(services, ProviderName, () => "bridge")}:${Context.getOrElse(services, ModelName, () => randomUUID().slice(0, 8))}`

const deltasOf = (part: Response.AnyPart): Array<DeltaEvent> =>
  (part.type === "text-delta" || part.type === "reasoning-delta") && part.delta !== ""
    ? [{ kind: part.type === "text-delta" ? "text" : "reasoning", delta: part.delta }]
    : []

export const bridgedModel = Effect.fnUntraced(function* (services: Context.Context<LanguageModel>, options: Options) {
  const model = Context.get(services, LanguageModel)
  const id = options.id ?? idOf(services)
  const watch = yield* Deadline.makeWatch(options)
  const secrets = (options.secrets ?? []).map(Redacted.value)
  const [conceal, scrubbing] = [concealer(secrets), scrubber(secrets)]
  const [provider, name] = [id.slice(0, id.indexOf(":")), id.slice(id.indexOf(":") + 1)]
  const listing = lookUp(provider, name)
  const negotiate = negotiator(id, { adapt: () => undefined })
  const promptOf = promptWriter(id)
  // The attempt has its span. The model's own would count its tokens again, and tell its errors with their keys.
  const untraced = Context.add(services, References.TracerEnabled, false)

  const send = Effect.fnUntraced(function* (request: ModelRequest, emit: Emit) {
    const parts: Array<Response.AnyPart> = []
    const response = model.streamText({
      prompt: promptOf(request),
      toolkit: toolkitOf(request.tools),
      toolChoice: request.toolChoice,
      disableToolCallResolution: true,
      // An unknown tool or a bad argument is for the tool path to answer.
      toolCallValidation: "deferred"
    })
    yield* watch(id, (deadline) =>
      Stream.runForEachArray(response, (batch) => {
        deadline.heard()
        for (const part of batch) parts.push(part)
        emit(batch.flatMap(deltasOf))
        const failed = batch.find((part) => part.type === "error")
        return failed === undefined ? Effect.void : Effect.fail(failed.error)
      }).pipe(
        Effect.provideContext(untraced),
        Effect.mapError((error) => failureOf(id, conceal, error)),
        Effect.raceFirst(deadline.passed)
      )
    )
    const end = parts.findLast((part) => part.type === "finish")
    // Providers say `unknown` when their stream has just stopped.
    if (end === undefined || end.reason === "error" || end.reason === "unknown") {
      return yield* new ProviderError({ reason: "incomplete", message: `${id}: the reply stopped before its end.` })
    }
    const { unsaid, ...reply } = replyOf(parts, end)
    if (unsaid !== "") emit([{ kind: "text", delta: unsaid }])
    return reply
  })

  const call = Effect.fnUntraced(function* (request: ModelRequest, emit: Emit) {
    if (request.model !== undefined && request.model !== name) {
      const message = `${id} is bridged, so a request cannot name another model. Bridge that model's own Layer.`
      return yield* new ProviderError({ reason: "invalid-request", message })
    }
    const scrub = scrubbing(emit)
    const decoded = yield* negotiate(request, scrub.emit, (_, sent, emit) => send(sent, emit))
    return yield* replyFrom(id, { ...decoded, content: yield* scrub.finish(decoded.content) }, listing)
  })

  return Model.of({ id, facts: listing, stream: (request) => attempt((emit) => call(request, emit)) })
})
