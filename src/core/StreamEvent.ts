import * as Schema from "effect/Schema"
import type { ErrorJson } from "./Errors.ts"
import type { Content, ToolStatus } from "./Message.ts"
import type { FinishReason } from "./ModelRequest.ts"
import type { Usage } from "./Usage.ts"

/**
 * A stream event with a piece of the answer, or of the reasoning before it. `attempt` counts from 1 within one model
 * call.
 */
export interface DeltaEvent {
  readonly kind: "text" | "reasoning"
  readonly delta: string
  readonly attempt?: number
}

/** A stream event for a tool call that the model asked for. `arguments` is the raw text if that is not JSON. */
export interface ToolCallEvent {
  readonly kind: "tool_call"
  readonly id: string
  readonly name: string
  readonly arguments: Schema.Json
}

/** A stream event for a tool call's result, once it is recorded. */
export interface ToolResultEvent {
  readonly kind: "tool_result"
  readonly id: string
  readonly name: string
  readonly status: ToolStatus
  readonly content: Content
}

/** A stream event with the tokens that one model call used. */
export interface UsageEvent extends Usage {
  readonly kind: "usage"
  readonly finish?: FinishReason
  /** The child that made the call, if it was not the turn's own agent. */
  readonly agent?: string
}

/**
 * A stream event for a failure. If `retrying` is true, another attempt follows, so discard the deltas of `attempt`.
 * Otherwise the turn has failed.
 */
export interface ErrorEvent {
  readonly kind: "error"
  readonly error: ErrorJson
  readonly retrying: boolean
  readonly attempt?: number
  /** The milliseconds until the next attempt. */
  readonly waitMs?: number
  /** The model that makes the next attempt, if that is a fallback. */
  readonly fallback?: string
}

/** A tool call that waits for a person's answer. Give its `id` to `approve` or `deny`. */
export const Pending = Schema.Struct({
  id: Schema.String,
  name: Schema.String,
  arguments: Schema.Json,
  reason: Schema.String,
  /** Whether the call is a question, so that approving it takes a `reply`. */
  needsReply: Schema.optional(Schema.Boolean),
  /** The child agent that made the call, if it was not the turn's own agent. */
  agent: Schema.optional(Schema.String),
  /** When the call stops waiting, in milliseconds since the epoch. */
  until: Schema.optional(Schema.Finite),
  /** Whether the call goes on waiting when a new message arrives. */
  outlastsMessages: Schema.optional(Schema.Boolean)
})
/** A tool call that waits for a person's answer. Give its `id` to `approve` or `deny`. */
export type Pending = typeof Pending.Type

/** The last event of a turn: its answer, total usage, and terminal error if it failed. */
export interface FinalEvent {
  readonly kind: "final"
  readonly text: string
  readonly status: "done" | "waiting" | "failed"
  readonly pending: ReadonlyArray<Pending>
  readonly session?: string
  readonly usage?: Usage
  /** What the turn cost. It is left out if the cost is unknown or zero. */
  readonly cost?: number
  /** Whether the output limit that you set cut the answer short. */
  readonly truncated?: boolean
  readonly error?: ErrorJson
}

/**
 * An event of a turn's stream: text, reasoning, a tool call or result, usage, an error, or `final`. Every event is
 * plain JSON.
 */
export type StreamEvent = DeltaEvent | ToolCallEvent | ToolResultEvent | UsageEvent | ErrorEvent | FinalEvent

/**
 * A stream event with what a tool's handler gave to `preliminary`. It is not recorded. Ask for it with
 * `include: ["progress"]`.
 */
export interface ToolProgressEvent {
  readonly kind: "progress"
  readonly id: string
  readonly name: string
  readonly content: Content
}

/**
 * A stream event that wraps an event of the child agent which the call `id` started. Ask for it with
 * `include: ["child"]`.
 */
export interface ChildEvent {
  readonly kind: "child"
  readonly id: string
  readonly agent: string
  readonly session: string
  readonly event: StreamEvent | ExtraEvent
}

/** The events that reach only a stream whose `include` names their kind. */
export type ExtraEvent<Kind = "progress" | "child"> = Extract<ToolProgressEvent | ChildEvent, { readonly kind: Kind }>
