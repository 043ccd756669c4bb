/** The stages of a turn, and the services that they use. */
export { AdmitMessage, type AdmitMessageInput } from "./inbound.ts"
export {
  AgentRuntime,
  type Contributed,
  type InboundOptions,
  type ModelOptionsQuery,
  type ResumeOptions
} from "./AgentRuntime.ts"
export { BuildContext, type BuildContextInput, type ModelContext } from "./prompt.ts"
export { BuildPrompt, type BuildPromptInput } from "./prompt.ts"
export { DispatchOutbound, type DispatchOutboundInput } from "./outbound.ts"
export { Environment, type EnvironmentOptions } from "./Environment.ts"
export { LoadState, type LoadStateInput } from "./state.ts"
export { Model, type ModelFacts, type ModelService } from "./Model.ts"
export { ModelCall, type ModelOutcome } from "./ModelCall.ts"
export { RenderOutbound, type RenderOutboundInput } from "./outbound.ts"
export { ResolveSession, type ResolveSessionInput } from "./inbound.ts"
export type { ModelEvent, RetryPolicy } from "./retry.ts"
export { RunModel } from "../agent/RunModel.ts"
export type { RunModelInput } from "../agent/loop.ts"
export { SaveState, type SaveStateInput } from "./state.ts"
export * as Stage from "./Stage.ts"
export { SystemPrompt, type SystemPromptInput } from "./prompt.ts"
export { ToolCall, type ToolDecision, ToolHandler } from "../agent/tools/ToolCall.ts"
export type { ToolCallInput, PathResult, ToolResult } from "../agent/tools/results.ts"
export type { ToolOutcome } from "../agent/tools/hooks.ts"
export { Turn } from "./Turn.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Stage as EffectStage, StreamStage } from "./Stage.ts"
