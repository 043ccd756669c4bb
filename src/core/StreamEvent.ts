import * as Schema from "effect/Schema"
import type { ErrorJson } from "./Errors.ts"
import type { Content, ToolStatus } from "./Message.ts"
import type { FinishReason } from "./ModelRequest.ts"
import type { Usage } from "./Usage.ts"

/** A piece of the answer, or of the reasoning before it. `attempt` counts from 1 within one model call. */
export interface DeltaEvent {
  readonly kind: "text" | "reasoning"
  readonly delta: string
  readonly attempt?: number
}

/** The model asked for a tool. `arguments` is the raw text when that is not JSON. */
export interface ToolCallEvent {
  readonly kind: "tool_call"
  readonly id: string
  readonly name: string
  readonly arguments: Schema.Json
}

/** A call's result was recorded. */
export interface ToolResultEvent {
  readonly kind: "tool_result"
  readonly id: string
  readonly name: string
  readonly status: ToolStatus
  readonly content: Content
}

/** One model call ended. */
export interface UsageEvent extends Usage {
  readonly kind: "usage"
  readonly finish?: FinishReason
  /** The child that made the call, if it was not the turn's own agent. */
  readonly agent?: string
}

/** With `retrying`, discard the deltas of `attempt`: another follows. Without it, the turn has failed. */
export interface ErrorEvent {
  readonly kind: "error"
  readonly error: ErrorJson
  readonly retrying: boolean
  readonly attempt?: number
  /** How long it is until the next attempt. */
  readonly waitMs?: number
  /** The model that makes the next attempt, if that is a fallback. */
  readonly fallback?: string
}

/** A call that waits for a person's answer. */
export const Pending = Schema.Struct({
  id: Schema.String,
  name: Schema.String,
  arguments: Schema.Json,
  reason: Schema.String,
  /** It is a question, and approving it takes a `reply`. */
  needsReply: Schema.optional(Schema.Boolean),
  /** The child whose call it is, if it is not the turn's own agent's. */
  agent: Schema.optional(Schema.String),
  /** When it stops waiting, in milliseconds since the epoch. */
  until: Schema.optional(Schema.Finite),
  /** A new message does not cancel it. */
  outlastsMessages: Schema.optional(Schema.Boolean)
})
export type Pending = typeof Pending.Type

/** The last event of a turn: its answer, total usage, and terminal error if it failed. */
export interface FinalEvent {
  readonly kind: "final"
  readonly text: string
  readonly status: "done" | "waiting" | "failed"
  readonly pending: ReadonlyArray<Pending>
  readonly session?: string
  readonly usage?: Usage
  /** It is left out when it is unknown, or nothing. */
  readonly cost?: number
  /** The output limit that you set cut the answer short. */
  readonly truncated?: boolean
  readonly error?: ErrorJson
}

/** What a turn streams. Every event is plain JSON. */
export type StreamEvent = DeltaEvent | ToolCallEvent | ToolResultEvent | UsageEvent | ErrorEvent | FinalEvent

/** A tool's handler has called `preliminary`. It is not recorded. */
export interface ToolProgressEvent {
  readonly kind: "progress"
  readonly id: string
  readonly name: string
  readonly content: Content
}

/** An event of the child that the call with this `id` has started. */
export interface ChildEvent {
  readonly kind: "child"
  readonly id: string
  readonly agent: string
  readonly session: string
  readonly event: StreamEvent | ExtraEvent
}

/** The events that reach only a stream whose `include` names their kind. */
export type ExtraEvent<Kind = "progress" | "child"> = Extract<ToolProgressEvent | ChildEvent, { readonly kind: Kind }>
