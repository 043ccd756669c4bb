/** The entries that a tape holds. Only messages and anchors reach a model; the rest say how they came about. */
import * as Schema from "effect/Schema"
import { DecisionSchema } from "../core/Decision.ts"
import { Mark } from "../core/Edit.ts"
import { ErrorJson } from "../core/Errors.ts"
import { Content, Message, ToolCallPart, ToolStatus } from "../core/Message.ts"
import { Bounds, Charge, Spent } from "../core/Spent.ts"
import { Pending } from "../core/StreamEvent.ts"

const { optional } = Schema
const Names = Schema.Array(Schema.String)
const TurnStatus = Schema.Literals(["done", "waiting", "failed", "interrupted"])

const entry = <const Kind extends string, const Fields extends Schema.Struct.Fields>(kind: Kind, fields: Fields) =>
  Schema.Struct({ position: Schema.Natural, at: Schema.Finite, kind: Schema.Literal(kind), ...fields })

const ToolSpecs = Schema.Array(
  Schema.Struct({ name: Schema.String, description: optional(Schema.String), parameters: Schema.JsonObject })
)

/** The record of how middleware changed a model request, from which the exact request can be rebuilt. */
export const Rewrite = Schema.Struct({
  /** The contributions that changed the request, as `plugin/name`. */
  by: Names,
  system: optional(Schema.String),
  /** The tools sent: a name where the recorded tool was sent unchanged. */
  tools: optional(Schema.Array(Schema.Union([Schema.String, ToolSpecs.value]))),
  /** The messages sent: `[start, end)` runs of the tape's own, and any others in full. */
  messages: optional(Schema.Array(Schema.Union([Schema.Tuple([Schema.Natural, Schema.Natural]), Message]))),
  /** The request's other fields, such as `maxTokens`. */
  settings: optional(Schema.JsonObject)
})
/** The record of how middleware changed a model request, from which the exact request can be rebuilt. */
export type Rewrite = typeof Rewrite.Type

/** The guards in force for an attempt, in order, by what they judge. A call that starts has been past each. */
const Guards = Schema.Struct({ tool: optional(Names), child: optional(Names), finish: optional(Names) })

/** Who gave a call its result before its tool could start. */
const Stopped = Schema.Struct({
  /** The guard that denied it, and those before that one which had asked for approval. */
  deniedBy: optional(Schema.String),
  askedBy: optional(Names),
  /** The hook or middleware that did not pass it on. */
  answeredBy: optional(Schema.String),
  /** Who had changed the call by then, and to which arguments. */
  rewrittenBy: optional(Names),
  arguments: optional(Schema.JsonObject)
})
export type Stopped = typeof Stopped.Type

const Retry = Schema.Struct({
  error: ErrorJson,
  waitMs: optional(Schema.Finite),
  /** How far into the call that wait began. */
  afterMs: optional(Schema.Finite),
  charge: optional(Charge)
})
export type Retry = typeof Retry.Type

/** What a handler waits for, in place of a person: this event, or with no event, only a time. */
const WaitsFor = Schema.Struct({
  /** Which of the handler's waits it is, from 0. */
  index: Schema.Natural,
  event: optional(Schema.String),
  /** The JSON Schema of the event's payload. */
  schema: optional(Schema.JsonObject)
})

/** Anything that a call waits for: a person's answer, an event or a time. */
const Awaited = Schema.Struct({ ...Pending.fields, waitsFor: optional(WaitsFor) })
export type Awaited = typeof Awaited.Type

/** The call that a turn started in. */
export const Parent = Schema.Struct({
  session: Schema.String,
  callId: Schema.String,
  /** The call waits when this turn does, so this turn is answered and resumed through the parent's session. */
  delegated: optional(Schema.Boolean),
  /** The call did not wait for this turn, whose result is reported to this agent. */
  background: optional(Schema.Struct({ turn: Schema.String, agent: Schema.String })),
  /** The `rights` of each agent above that has them. */
  rights: optional(Schema.Array(Names))
})
export type Parent = typeof Parent.Type

/** One entry of a session's tape, such as a message or the start of a turn. `kind` says which. */
export const Entry = Schema.Union([
  entry("turn_started", {
    turn: Schema.String,
    agent: Schema.String,
    /** The agents that had handed the conversation on to this one, the first first. */
    handedFrom: optional(Names),
    /** A hash of the agent's prompt, tools, children and policy. */
    identity: optional(Schema.String),
    guards: optional(Guards),
    caller: optional(Schema.Json),
    /** The idempotency key. */
    key: optional(Schema.String),
    /** With a key: a short hash of the content, which tells a repeat from another message under the same key. */
    digest: optional(Schema.String),
    /** The envelope's plain data, for a resume. Its `content` is left out. */
    envelope: optional(Schema.JsonObject),
    parent: optional(Parent),
    /** The budget that was given for this turn alone. */
    budget: optional(Bounds)
  }),
  /** A further attempt at the turn, after it had waited, failed or been interrupted. */
  entry("turn_resumed", {
    turn: Schema.String,
    identity: optional(Schema.String),
    guards: optional(Guards),
    /** The key of the inbox item that this attempt is for, if a router began it. */
    inboxKey: optional(Schema.String)
  }),
  /** What requests begin with from here on. It is recorded when it changes. */
  entry("setup", {
    model: Schema.String,
    system: Schema.String,
    tools: ToolSpecs,
    output: optional(Schema.JsonObject),
    /** Who wrote what in the system prompt, unless it is only the agent's own. */
    edits: optional(Schema.Array(Mark)),
    /** From here on, a prompt, a reply or a result with no `replacedBy` is the original. */
    namesReplacers: optional(Schema.Boolean)
  }),
  /** What stands between the system prompt and the conversation from here on. It is recorded when it changes. */
  entry("residents", { contents: Schema.Array(Schema.Struct({ kind: Schema.String, content: Content })) }),
  /** `source` says what spoke, when it was not the user or the model. `key` is the inbox item that it was. */
  entry("message", {
    message: Message,
    source: optional(Schema.String),
    key: optional(Schema.String),
    stopped: optional(Stopped),
    /** Who made this prompt or result out of another. The original may hold a secret, and is not recorded. */
    replacedBy: optional(Names),
    /** An anchor keeps its text, under this name. */
    pinned: optional(Schema.String)
  }),
  /** One model call. When it succeeded, the next entry is its reply, or for a summary, its anchor. */
  entry("model_call", {
    purpose: optional(Schema.Literal("summary")),
    /** What a summary's request was made of: the first so many `messages` of the conversation, and its two limits. */
    transcript: optional(Schema.Struct({ messages: Schema.Natural, tokens: Schema.Finite, words: Schema.Finite })),
    durationMs: Schema.Finite,
    ...Charge.fields,
    finish: optional(Schema.String),
    /** The output limit cut the reply off, and it was not a limit that the user set. */
    continuable: optional(Schema.Boolean),
    /** The attempts before the last, each with the wait that followed it, and its charge if it had a reply. */
    retries: optional(Schema.Array(Retry)),
    error: optional(ErrorJson),
    /** The request reached no model: the call failed first, or was `answeredBy` a hook or middleware. */
    unsent: optional(Schema.Boolean),
    answeredBy: optional(Schema.String),
    /** The middleware that changed the reply. */
    replacedBy: optional(Names),
    rewrite: optional(Rewrite),
    /** What each of those who made the rewrite did. */
    edits: optional(Schema.Array(Mark))
  }),
  /** A model call that is no step: one that a plugin made, or one that was cancelled, whose tokens are an estimate. */
  entry("charged", { for: Schema.Literals(["plugin", "cancelled"]), model: Schema.String, ...Charge.fields }),
  /** The intent to run a tool, with the arguments that the guards allowed, committed before the handler starts. */
  entry("tool_started", {
    callId: Schema.String,
    name: Schema.String,
    arguments: Schema.JsonObject,
    rewrittenBy: optional(Names),
    /** The tool is read-only or idempotent, so it may start again. */
    repeatable: optional(Schema.Boolean),
    readOnly: optional(Schema.Boolean),
    /** The call whose handler made this one. */
    parent: optional(Schema.String)
  }),
  /** A call needs a person's approval, with exactly these arguments, or its handler waits. */
  entry("approval_requested", {
    /** The call's handler is asking. One that has `stopped` starts again once it has the reply. */
    handler: optional(Schema.Literals(["running", "stopped"])),
    id: Schema.String,
    /** Empty when it is the turn's answer that needs approval. Then `name` is `finish`, and the argument is `text`. */
    callId: Schema.String,
    name: Schema.String,
    arguments: Schema.JsonObject,
    reason: Schema.String,
    /** The guards that asked. A tool that asks for itself is not among them. */
    guards: Names,
    rewrittenBy: optional(Names),
    needsReply: optional(Schema.Boolean),
    until: optional(Schema.Finite),
    outlastsMessages: optional(Schema.Boolean),
    /** With this, no person is asked. The answer is approved if the event came, and its `reply` is the payload's JSON. */
    waitsFor: optional(WaitsFor)
  }),
  /**
   * A call of an earlier turn still waits. What it has asked is recorded again after this. With `continues`, its answer
   * has come, and this turn takes it to its result as the agent and the caller that made it.
   */
  entry("call_kept", {
    call: ToolCallPart,
    agent: Schema.String,
    handedFrom: optional(Names),
    caller: optional(Schema.Json),
    envelope: optional(Schema.JsonObject),
    budget: optional(Bounds),
    continues: optional(Schema.Boolean)
  }),
  entry("approval_answered", {
    id: Schema.String,
    approved: Schema.Boolean,
    reason: optional(Schema.String),
    reply: optional(Schema.String),
    by: optional(Schema.Json)
  }),
  /** A call starts a turn in another session, or carries it on. `delegated` when that turn is all that the call does. */
  entry("child_started", {
    callId: Schema.String,
    session: Schema.String,
    agent: Schema.String,
    delegated: optional(Schema.Boolean),
    /** The share of this turn's budget that a child in the background has been given. */
    backgroundBudget: optional(Bounds)
  }),
  /** That attempt has ended. `spent` is the turn's total so far, and `pending` what the call now waits for. */
  entry("child_ended", {
    callId: Schema.String,
    session: Schema.String,
    turn: Schema.String,
    status: TurnStatus,
    spent: Spent,
    pending: optional(Schema.Array(Awaited))
  }),
  /** The result of a call that code made. A model's call ends in a tool message instead. */
  entry("tool_finished", {
    callId: Schema.String,
    name: Schema.String,
    status: ToolStatus,
    content: Content,
    stopped: optional(Stopped),
    replacedBy: optional(Names)
  }),
  /** What a call to a control tool asks of the loop. */
  entry("decision", { callId: Schema.String, decision: DecisionSchema }),
  entry("turn_ended", {
    turn: Schema.String,
    status: TurnStatus,
    /** Unless it is done: the turn's time at work so far. */
    elapsedMs: optional(Schema.Finite),
    error: optional(ErrorJson),
    /** The turn's answer, where that is not the text of its last reply. */
    output: optional(Schema.String),
    /** The hook or middleware that answered in place of the whole loop. */
    answeredBy: optional(Schema.String),
    /** The output limit that the user set cut the answer short. */
    truncated: optional(Schema.Boolean),
    /** The attempt is `interrupted` so that this agent can take the next. */
    handedTo: optional(Schema.String)
  }),
  /** Context is rebuilt from here: the summary and state, the request, the messages from `keepFrom`, then the rest. */
  entry("anchor", {
    name: Schema.String,
    summary: optional(Schema.String),
    /** What a handoff passes on. The model sees it. */
    state: optional(Schema.JsonObject),
    keepFrom: optional(Schema.Natural),
    /** The pinned messages that it has cut off. One that did not fit has no text. */
    pinned: optional(Schema.Array(Schema.Struct({ name: Schema.String, text: optional(Schema.String) }))),
    /** Set by the tape inside a turn: where that turn started. */
    turnFrom: optional(Schema.Natural),
    /** Set by the tape inside a turn: a copy of the prompt, if that lies before `keepFrom`. */
    request: optional(Schema.Struct({ position: Schema.Natural, content: Content }))
  }),
  /** Takes the message or anchor at `target` out of context. */
  entry("hidden", { target: Schema.Natural, reason: optional(Schema.String) }),
  /** Every durable state key's value. It is recorded when one changes, and again after an anchor. */
  entry("state", { values: Schema.JsonObject }),
  /** The session has read such data, from this source. For `child`, the labels of the session `source` count here too. */
  entry("labelled", { label: Schema.Literals(["private", "untrusted", "child"]), source: Schema.String }),
  /** An inbox item whose work is over: its turn has ended so, and any reply has been sent. */
  entry("handled", {
    key: Schema.String,
    status: Schema.Literals(["done", "waiting", "failed", "cancelled"]),
    error: optional(ErrorJson)
  }),
  /** An inbox item that was consumed with no effect. */
  entry("dropped", { key: Schema.String, reason: Schema.String }),
  /** A plugin's own record, under any name. */
  entry("event", { name: Schema.String, data: optional(Schema.Json) })
])
/** One entry of a session's tape, such as a message or the start of a turn. `kind` says which. */
export type Entry = typeof Entry.Type

/** The type of the tape entries of one kind, as in `EntryOf<"message">`. */
export type EntryOf<Kind extends Entry["kind"]> = Extract<Entry, { readonly kind: Kind }>

/** An entry to append, before the tape gives it a position and a time. */
export type Draft = { [Kind in Entry["kind"]]: Omit<EntryOf<Kind>, "position" | "at"> }[Entry["kind"]]
