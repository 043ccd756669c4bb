/** The named hooks, by their surfaces' names, and the stages that they are on. */
import { runModel, runModelStream } from "../agent/RunModel.ts"
import { afterToolCall, beforeToolCall } from "../agent/tools/hooks.ts"
import { ToolHandler } from "../agent/tools/ToolCall.ts"
import { admitMessage, resolveSession } from "../stage/inbound.ts"
import type { AnyStage } from "../stage/middleware.ts"
import { afterLlmCall, beforeLlmCall } from "../stage/ModelCall.ts"
import { dispatchOutbound, renderOutbound } from "../stage/outbound.ts"
import { buildPrompt, buildTapeContext, continuePrompt, systemPrompt } from "../stage/prompt.ts"
import { loadState, saveState } from "../stage/state.ts"

export const hooks = {
  admit_message: admitMessage,
  resolve_session: resolveSession,
  load_state: loadState,
  build_prompt: buildPrompt,
  run_model: runModel,
  run_model_stream: runModelStream,
  system_prompt: systemPrompt,
  build_tape_context: buildTapeContext,
  continue_prompt: continuePrompt,
  before_llm_call: beforeLlmCall,
  after_llm_call: afterLlmCall,
  before_tool_call: beforeToolCall,
  after_tool_call: afterToolCall,
  save_state: saveState,
  render_outbound: renderOutbound,
  dispatch_outbound: dispatchOutbound
}

/** Capstan's stages, by name, in the order that a turn first meets them. */
export const stages: ReadonlyMap<string, AnyStage> = new Map(
  Object.values(hooks)
    .flatMap((hook) => (hook === afterToolCall ? [ToolHandler] : [hook.stage]))
    .map((stage) => [stage.stageName, stage])
)
