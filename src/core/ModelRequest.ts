import type * as JsonSchema from "effect/JsonSchema"
import type { AssistantMessage, Message } from "./Message.ts"
import type { Usage } from "./Usage.ts"

/** A tool as a model sees it. `name` is the tool's own; an adapter sends `wireName(name)`. */
export interface ToolSpec {
  readonly name: string
  readonly description?: string | undefined
  readonly parameters: JsonSchema.JsonSchema
}

/** One request to a model. Unchanged messages and an unchanged `tools` array keep their identity between steps. */
export interface ModelRequest {
  /** A step of the agent loop, or a summary of a conversation. */
  readonly purpose: "step" | "summary"
  readonly system: string
  readonly messages: ReadonlyArray<Message>
  readonly tools: ReadonlyArray<ToolSpec>
  /** Another model of the same provider, by the provider's name for it. */
  readonly model?: string | undefined
  readonly maxTokens?: number | undefined
  readonly temperature?: number | undefined
  readonly toolChoice?: "auto" | "required" | "none" | undefined
}

/** Why a model stopped. `length` is the output limit. */
export type FinishReason = "stop" | "tool_calls" | "length" | "refusal" | "other"

/** A whole reply. It is the last event of a model call, and the only one that is recorded. */
export interface ModelReply {
  readonly kind: "reply"
  readonly message: AssistantMessage
  readonly finish: FinishReason
  readonly usage: Usage
}
