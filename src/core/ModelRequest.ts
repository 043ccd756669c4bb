import type * as JsonSchema from "effect/JsonSchema"
import type { ErrorJson } from "./Errors.ts"
import type { AssistantMessage, Message } from "./Message.ts"
import type { Usage } from "./Usage.ts"

/** A tool as a model sees it. `name` is the tool's own; an adapter sends `wireName(name)`. */
export interface ToolSpec {
  readonly name: string
  readonly description?: string | undefined
  readonly parameters: JsonSchema.JsonSchema
}

/** The levels of reasoning effort, from least to most. */
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const

/** How much a model reasons before it answers. A model that lacks a level gets the nearest that it has. */
export type Effort = (typeof EFFORTS)[number]

/** One request to a model. Unchanged messages and an unchanged `tools` array keep their identity between steps. */
export interface ModelRequest {
  /** Whether the request is for a step of the agent loop, or for a summary of the conversation. */
  readonly purpose: "step" | "summary"
  /** The system prompt. */
  readonly system: string
  readonly messages: ReadonlyArray<Message>
  readonly tools: ReadonlyArray<ToolSpec>
  /** Selects another model of the same provider, by the provider's name for it. */
  readonly model?: string | undefined
  /** The most tokens that the reply may have. */
  readonly maxTokens?: number | undefined
  readonly temperature?: number | undefined
  readonly toolChoice?: "auto" | "required" | "none" | undefined
  readonly effort?: Effort | undefined
  /** The JSON Schema that an answer must fit, for a provider that can hold the model to it. */
  readonly output?: JsonSchema.JsonSchema | undefined
}

/** Why a model stopped. `length` is the output limit. */
export type FinishReason = "stop" | "tool_calls" | "length" | "refusal" | "other"

/** A model's whole reply. It is the last event of a model call, and the only one that is recorded. */
export interface ModelReply {
  readonly kind: "reply"
  readonly message: AssistantMessage
  readonly finish: FinishReason
  readonly usage: Usage
  /** What the call cost at the provider's list price, in US dollars. The runtime's `prices` take precedence. */
  readonly cost?: number | undefined
  /** The output limit, if the user set one. Text that it cuts off is kept as it is, and not continued. */
  readonly maxTokens?: number | undefined
  /** @internal Why the server refused each earlier wording of the request. */
  readonly refused?: ReadonlyArray<ErrorJson> | undefined
}
