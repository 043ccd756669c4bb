/** A small real exchange with a tool in it, to see whether a turn would work. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, ProviderError } from "../../core/Errors.ts"
import { callsOf, type Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import { Model, type ModelService } from "../../stage/Model.ts"
import { callWithRetries, defaultRetry, fallbacksOf } from "../../stage/retry.ts"
import type { Settings } from "../config/settings.ts"
import { buildModel } from "./build.ts"

const PATIENCE_SECONDS = 60

/** Enough for a little reasoning. */
const MAX_TOKENS = 4096

const tools: ModelRequest["tools"] = [
  {
    name: "ping",
    description: "Checks the connection.",
    parameters: { type: "object", properties: { note: { type: "string" } } }
  }
]

const question: Message = { role: "user", content: "Call the tool ping once, and then reply with the word OK." }

/** There is one attempt, and no hook sees it. */
const ask = (model: ModelService, messages: ReadonlyArray<Message>, maxTokens: number) => {
  const alone = { id: model.id, stream: model.stream.bind(model) }
  const request: ModelRequest = { purpose: "step", system: "", messages, tools, maxTokens }
  const late = `${model.id} gave no answer in ${PATIENCE_SECONDS} s.`
  return Stream.runCollect(
    Stream.suspend(() => callWithRetries(alone, request, { ...defaultRetry, attempts: 1 }))
  ).pipe(
    Effect.map((events) => events.findLast((event) => event.kind === "reply")!.message),
    Effect.timeoutOrElse({
      duration: `${PATIENCE_SECONDS} seconds`,
      orElse: () => new ProviderError({ reason: "timeout", message: late })
    }),
    // A plugin's model may throw.
    Effect.catchDefect((defect) => new ProviderError({ reason: "server", message: `${model.id}: ${describe(defect)}` }))
  )
}

/** Tries the model and each fallback, and gives a sentence about each. A call's result goes back, as in a turn. */
export const probe = Effect.fnUntraced(function* (settings: Settings, set: PluginSet) {
  const primary = Context.get(yield* buildModel(settings, set), Model)
  const { maxTokens = MAX_TOKENS } = settings
  return yield* Effect.forEach(
    [primary, ...fallbacksOf(primary)],
    Effect.fnUntraced(function* (model) {
      const reply = yield* ask(model, [question], maxTokens)
      const results = callsOf(reply).map(({ id, name }): Message => ({
        role: "tool",
        callId: id,
        name,
        status: "ok",
        content: "pong"
      }))
      if (results.length === 0) return `${model.id} answered. It accepted a tool, but did not call it.`
      yield* ask(model, [question, reply, ...results], maxTokens)
      return `${model.id} answered. It called a tool, and took the result.`
    })
  )
}, Effect.scoped)
