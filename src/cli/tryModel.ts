/** One small real request, to see whether the model answers. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { describe, ProviderError } from "../core/Errors.ts"
import type { ModelRequest } from "../core/ModelRequest.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import { Model } from "../stage/Model.ts"
import { callWithRetries, defaultRetry } from "../stage/retry.ts"
import type { Settings } from "./settings.ts"
import { buildModel } from "./turn/openRuntime.ts"

const PATIENCE_SECONDS = 60

const request: ModelRequest = {
  purpose: "step",
  system: "",
  messages: [{ role: "user", content: "Reply with the word OK." }],
  tools: [],
  maxTokens: 64
}

/** Gives the model's id. There is one attempt, and no hook sees it. */
export const tryModel = Effect.fnUntraced(function* (settings: Settings, set: PluginSet) {
  const model = Context.get(yield* buildModel(settings, set), Model)
  const late = `${model.id} gave no answer in ${PATIENCE_SECONDS} s.`
  yield* Stream.runDrain(Stream.suspend(() => callWithRetries(model, request, { ...defaultRetry, attempts: 1 }))).pipe(
    Effect.timeoutOrElse({
      duration: `${PATIENCE_SECONDS} seconds`,
      orElse: () => new ProviderError({ reason: "timeout", message: late })
    }),
    // A plugin's model may throw.
    Effect.catchDefect((defect) => new ProviderError({ reason: "server", message: `${model.id}: ${describe(defect)}` }))
  )
  return model.id
}, Effect.scoped)
