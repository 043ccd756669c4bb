/** The named hooks, by their surfaces' names, and the stages that they are on. */
import { admitMessage } from "../stage/AdmitMessage.ts"
import { buildTapeContext, continuePrompt } from "../stage/BuildContext.ts"
import { buildPrompt } from "../stage/BuildPrompt.ts"
import type { AnyStage } from "../stage/define.ts"
import { dispatchOutbound } from "../stage/DispatchOutbound.ts"
import { loadState } from "../stage/LoadState.ts"
import { afterLlmCall, beforeLlmCall } from "../stage/ModelCall.ts"
import { renderOutbound } from "../stage/RenderOutbound.ts"
import { resolveSession } from "../stage/ResolveSession.ts"
import { runModel, runModelStream } from "../stage/RunModel.ts"
import { saveState } from "../stage/SaveState.ts"
import { systemPrompt } from "../stage/SystemPrompt.ts"
import { afterToolCall, beforeToolCall, ToolHandler } from "../stage/ToolCall.ts"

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
