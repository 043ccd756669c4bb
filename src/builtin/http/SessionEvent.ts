/** What a client is told of a session. */
import * as Schema from "effect/Schema"
import { Content, ErrorJson, Pending, Usage } from "../../core/index.ts"

const { optional, String: Text } = Schema

const event = <const Kind extends string, const Fields extends Schema.Struct.Fields>(kind: Kind, fields: Fields) =>
  Schema.Struct({ kind: Schema.Literal(kind), ...fields })

const answer = {
  text: Text,
  pending: Schema.Array(Pending),
  usage: optional(Usage),
  truncated: optional(Schema.Boolean),
  error: optional(ErrorJson)
}

const Fate = Schema.Literals(["done", "waiting", "failed", "cancelled", "dropped"])

/** The HTTP API's report of what became of a message, or of an answer to a call. */
export const Outcome = Schema.Struct({ status: Fate, ...answer, reason: optional(Text) }).annotate({
  identifier: "Outcome"
})
/** The HTTP API's report of what became of a message, or of an answer to a call. */
export type Outcome = typeof Outcome.Type

const delta = { delta: Text, attempt: optional(Schema.Int) }

/** One event of a session's stream over HTTP. */
export const SessionEvent = Schema.Union([
  // These come from the tape, and have an id.
  event("started", { turn: Text, key: optional(Text) }),
  event("message", {
    role: Schema.Literals(["user", "assistant"]),
    content: Content,
    reasoning: optional(Text),
    source: optional(Text),
    key: optional(Text)
  }),
  event("tool_call", { id: Text, name: Text, arguments: Schema.Json }),
  event("tool_result", { id: Text, name: Text, status: Text, content: Content }),
  event("usage", Usage.fields),
  event("final", { status: Schema.Literals(["done", "waiting", "failed"]), key: optional(Text), ...answer }),
  event("handled", { key: Text, status: Fate, error: optional(ErrorJson), reason: optional(Text) }),
  event("reset", {}),
  // These are only live.
  event("open", {}),
  event("text", delta),
  event("reasoning", delta),
  event("error", {
    error: ErrorJson,
    retrying: Schema.Boolean,
    attempt: optional(Schema.Int),
    waitMs: optional(Schema.Finite)
  })
]).annotate({ identifier: "SessionEvent" })
/** One event of a session's stream over HTTP. */
export type SessionEvent = typeof SessionEvent.Type

/** The live events that reach only a client who asks for their kind. */
export const ExtraSessionEvent = Schema.Union([
  event("progress", { id: Text, name: Text, content: Content }),
  event("child", { id: Text, agent: Text, session: Text, event: Schema.Unknown })
])
export type ExtraSessionEvent = typeof ExtraSessionEvent.Type

/**
 * What `/events` sends. The cast is sound for a client that gives no `include`, whose switch over the kinds stays
 * exhaustive. A client that gives one has to widen the type.
 */
export const StreamedEvent = Schema.Union([...SessionEvent.members, ...ExtraSessionEvent.members]).annotate({
  identifier: "SessionEvent"
}) as unknown as typeof SessionEvent

export type EventOf<Kind extends SessionEvent["kind"]> = Extract<SessionEvent, { readonly kind: Kind }>
