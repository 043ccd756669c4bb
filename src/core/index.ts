/** The data that every part of Capstan shares. */
export type { Answer } from "./Answer.ts"
export { clip } from "./text/clip.ts"
export * as Envelope from "./Envelope.ts"
export {
  AbortTurn,
  ConfigurationError,
  ErrorJson,
  errorJson,
  InvalidInput,
  LimitError,
  NotFound,
  PluginError,
  ProviderError,
  StageError,
  StoreError
} from "./Errors.ts"
export type { ErrorKind, ProviderReason, StoreReason, Tagged, TurnError } from "./Errors.ts"
export { callsOf, Content, textOf } from "./Message.ts"
export type {
  AssistantMessage,
  FilePart,
  ImagePart,
  Message,
  Part,
  ReasoningPart,
  TextPart,
  ToolCallPart,
  ToolMessage,
  ToolStatus,
  UserMessage
} from "./Message.ts"
export type { ModelChoice, ModelOptions } from "./ModelOptions.ts"
export type { Effort, FinishReason, ModelReply, ModelRequest, ToolSpec } from "./ModelRequest.ts"
export { RunError } from "./RunError.ts"
export type {
  DeltaEvent,
  ErrorEvent,
  FinalEvent,
  StreamEvent,
  ToolCallEvent,
  ToolResultEvent,
  UsageEvent
} from "./StreamEvent.ts"
export { Pending } from "./StreamEvent.ts"
export { type TurnResult, Waiting } from "./TurnResult.ts"
export { type StateKey, TurnState } from "./TurnState.ts"
export { addUsage, Usage } from "./Usage.ts"
export { parseJson } from "./data/json.ts"
export { version } from "./version.ts"
export { wireName, wirePrefix } from "./text/wireName.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Envelope as AnyEnvelope } from "./Envelope.ts"
export type { ChildEvent, ExtraEvent, ToolProgressEvent } from "./StreamEvent.ts"
