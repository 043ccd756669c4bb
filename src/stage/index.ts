/** The stages of a turn, and the services that they run among. */
export { AdmitMessage, type AdmitMessageInput } from "./AdmitMessage.ts"
export {
  AgentRuntime,
  type Contributed,
  type InboundOptions,
  type ModelOptionsQuery,
  type ResumeOptions
} from "./AgentRuntime.ts"
export { BuildContext, type BuildContextInput, type ModelContext } from "./BuildContext.ts"
export { BuildPrompt, type BuildPromptInput } from "./BuildPrompt.ts"
export { DispatchOutbound, type DispatchOutboundInput } from "./DispatchOutbound.ts"
export { Environment, type EnvironmentOptions } from "./Environment.ts"
export { LoadState, type LoadStateInput } from "./LoadState.ts"
export { Model, type ModelFacts, type ModelService } from "./Model.ts"
export { ModelCall, type ModelOutcome } from "./ModelCall.ts"
export { RenderOutbound, type RenderOutboundInput } from "./RenderOutbound.ts"
export { ResolveSession, type ResolveSessionInput } from "./ResolveSession.ts"
export type { ModelEvent, RetryPolicy } from "./retry.ts"
export { RunModel, type RunModelInput } from "./RunModel.ts"
export { SaveState, type SaveStateInput } from "./SaveState.ts"
export * as Stage from "./Stage.ts"
export { SystemPrompt, type SystemPromptInput } from "./SystemPrompt.ts"
export {
  ToolCall,
  type ToolCallInput,
  type ToolDecision,
  ToolHandler,
  type ToolOutcome,
  type PathResult,
  type ToolResult
} from "./ToolCall.ts"
export { Turn } from "./Turn.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Stage as EffectStage, StreamStage } from "./Stage.ts"
