import * as Effect from "effect/Effect"
import { estimate } from "../../agent/model/size.ts"
import { chatProvider } from "../chat/provider.ts"
import type { Server } from "../http/httpModel.ts"
import { count, fields, items } from "../wire/json.ts"

/** No version of Ollama loads a model with less by default. */
const SMALLEST_CONTEXT = 2048

/** Ollama drops the start of a request that is over its context, and says nothing. It lists what it has loaded. */
const warnOfSmallContext: Server["afterReply"] = ({ id, model }) => {
  let context: number | undefined
  let hasWarned = false
  return Effect.fnUntraced(function* (request, { usage }, get) {
    const size = estimate(request)
    if (hasWarned || size <= (context ?? SMALLEST_CONTEXT)) return
    const loaded = items(fields(yield* get("/../api/ps")).models).map(fields)
    context = count(loaded.find(({ name }) => name === model || name === `${model}:latest`)?.context_length)
    // Where the list is not to be had, a count of far fewer tokens than were sent shows the same.
    const read = context ?? (usage.inputTokens !== null && usage.inputTokens < size / 2 ? usage.inputTokens : Infinity)
    if (size <= read) return
    hasWarned = true
    yield* Effect.logWarning(
      `${id} has a context of ${read} tokens, and the request holds about ${size}, so Ollama left part of it out. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, and set --context-tokens or limits.contextTokens to the same.`
    )
  })
}

/** The provider for a local Ollama. `Ollama.layer({ model })` provides a `Model`, and needs no key. */
export const Ollama = chatProvider(
  { name: "ollama", baseUrl: "http://127.0.0.1:11434/v1", keyVariables: [], defaultModel: "qwen3" },
  { afterReply: warnOfSmallContext }
)
