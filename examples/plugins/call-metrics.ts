/** Logs how each model call and tool call ended. After-hooks see failures too, but never an interruption. */
import { Effect } from "effect"
import { Plugin } from "effect-capstan"

export default Plugin.make("call-metrics")
  .afterLlmCall("model", (_request, { durationMs, reply }) =>
    Effect.log(`model ${reply?.message.model ?? "call"}: ${reply?.finish ?? "error"} in ${durationMs} ms`)
  )
  .afterToolCall("tool", ({ name }, { durationMs, status }) =>
    Effect.log(`tool ${name}: ${status} in ${durationMs} ms`)
  )
