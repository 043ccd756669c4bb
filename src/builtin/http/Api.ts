/** The routes. A session's id may hold any character, and a path cannot, so it goes in the query or the body. */
import * as AgUiServer from "effect/ai/AgUiServer"
import * as Context from "effect/Context"
import * as HttpApi from "effect/http-api/HttpApi"
import * as Endpoint from "effect/http-api/HttpApiEndpoint"
import * as HttpApiGroup from "effect/http-api/HttpApiGroup"
import * as HttpApiSchema from "effect/http-api/HttpApiSchema"
import * as OpenApi from "effect/http-api/OpenApi"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { WaitingItem } from "../../channel/index.ts"
import { Content, ErrorJson, Pending, Usage, version } from "../../core/index.ts"
import { Entry } from "../../tape/index.ts"
import { Authentication } from "./authentication.ts"
import { Inspection } from "./Inspection.ts"
import { Outcome, StreamedEvent } from "./SessionEvent.ts"
import { sparse } from "./sparse.ts"
import { ChatRequest, Chunk } from "./frontEnds/UiMessage.ts"

const { optional, Natural, String: Text } = Schema

const Session = Schema.NonEmptyString
const upTo = (maximum: number) => optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum })))

const Wait = optional(
  Schema.Finite.check(Schema.isBetween({ minimum: 0, maximum: 3600 })).annotate({
    description: "How many seconds to wait for the outcome"
  })
)

const Cursor = optional(
  Text.check(Schema.isPattern(/^(\d{1,15}(-\d{1,6})?)?$/, { expected: "the id of an event, or a tape position" }))
)

const summarised = (summary: string) => Context.make(OpenApi.Summary, summary)

/** For a body of ours. A misspelt field is refused, and so is one that names a namespace. */
const strictly = (summary: string) =>
  Context.add(summarised(summary), HttpApi.PayloadParseOptions, { onExcessProperty: "error" })

/** 200 with the outcome, or 202 without. */
const stored = <const Fields extends Schema.Struct.Fields>(fields: Fields) =>
  [
    sparse(Schema.Struct({ ...fields, outcome: Outcome })),
    sparse(Schema.Struct(fields)).pipe(HttpApiSchema.status(202))
  ] as const

const send = Endpoint.post("send", "/messages", {
  headers: { "idempotency-key": optional(Text) },
  payload: Schema.Struct({
    content: Content,
    session: optional(Session),
    admission: optional(Schema.Literals(["follow_up", "steer", "process"])),
    at: optional(Text.annotate({ description: "When to queue it: an ISO 8601 time with its offset" })),
    wait: Wait
  }),
  success: stored({
    session: Text,
    key: Text,
    action: Schema.Literals(["process", "follow_up", "steer", "drop", "duplicate"]),
    reason: optional(Text),
    fork: optional(Text)
  })
}).annotateMerge(strictly("Send a message"))

const events = Endpoint.get("events", "/events", {
  query: {
    session: Session,
    after: Cursor,
    include: optional(Schema.Array(Schema.Literals(["progress", "child"]))),
    catchUp: optional(Schema.Boolean)
  },
  headers: { "last-event-id": Cursor },
  success: HttpApiSchema.StreamSse({
    events: Schema.Struct({
      id: optional(Text),
      event: Text,
      data: Schema.fromJsonString(StreamedEvent)
    }),
    keepAlive: "15 seconds"
  })
}).annotateMerge(summarised("Follow a session's events, from its start or after a cursor"))

const cancel = Endpoint.post("cancel", "/cancel", {
  payload: Schema.Struct({
    session: Session,
    queued: optional(Schema.Boolean),
    timer: optional(Text),
    key: optional(Text)
  }),
  success: Schema.Struct({ cancelled: Schema.Boolean })
}).annotateMerge(
  strictly(
    "Stop a session's turn, and with queued, drop the messages behind it. With timer or key, only remove that timer or queued message"
  )
)

const resume = Endpoint.post("resume", "/resume", {
  payload: Schema.Struct({ session: Session }),
  success: Schema.Struct({ resumed: Schema.Boolean })
}).annotateMerge(strictly("Carry on a session's unfinished work"))

export const SessionSummary = Schema.Struct({
  session: Text,
  status: Schema.Literals(["idle", "running", "unfinished", "waiting", "failed"]),
  length: Natural,
  updatedAt: Schema.Finite,
  queued: Natural,
  /** The caller of its first turn, and for a child, the session whose call began it. */
  caller: optional(Schema.Json),
  parent: optional(Text),
  /** Why its work could not be done at the last try, and when the next is due. */
  problem: optional(ErrorJson),
  retryAt: optional(Schema.Finite),
  /** The start of its first message. This and the usage are left out when the tape cannot be read. */
  title: optional(Text),
  usage: optional(Usage)
})
export type SessionSummary = typeof SessionSummary.Type

export const Queue = Schema.Struct({
  ...Struct.pick(SessionSummary.fields, ["status", "problem", "retryAt"]),
  /** Some process is at work on the session, so work that has a `problem` is tried again unasked. */
  isLive: Schema.Boolean,
  messages: Schema.Array(
    Schema.Struct({
      key: Text,
      at: Schema.Finite,
      place: Schema.Literals(["current", "steer", "follow_up"]),
      content: Content
    })
  )
})
export type Queue = typeof Queue.Type

const queue = Endpoint.get("queue", "/queue", { query: { session: Session }, success: sparse(Queue) }).annotateMerge(
  summarised("Give a session's status, and its messages that are not yet answered")
)

const sessions = Endpoint.get("sessions", "/sessions", {
  query: {
    q: optional(Text),
    caller: optional(Text),
    parent: optional(Text),
    offset: optional(Natural),
    limit: upTo(200)
  },
  success: sparse(Schema.Struct({ sessions: Schema.Array(SessionSummary), total: Natural }))
}).annotateMerge(
  summarised("List sessions, the most recently written first. With q, those that have it in their id or a message")
)

const tape = Endpoint.get("tape", "/tape", {
  query: { session: Session, from: optional(Natural), limit: upTo(1000) },
  success: sparse(Schema.Struct({ entries: Schema.Array(Entry), next: optional(Natural) }))
}).annotateMerge(summarised("Read a page of a session's tape"))

const search = Endpoint.get("search", "/search", {
  query: { q: Text, session: optional(Session), limit: upTo(200) },
  success: Schema.Struct({
    hits: Schema.Array(Schema.Struct({ session: Text, position: Natural, at: Schema.Finite, snippet: Text }))
  })
}).annotateMerge(summarised("Find the messages and summaries that have every word"))

const approvals = Endpoint.get("approvals", "/approvals", {
  query: { session: optional(Session) },
  success: sparse(Schema.Struct({ approvals: Schema.Array(Schema.Struct({ ...Pending.fields, session: Text })) }))
}).annotateMerge(summarised("List the calls that wait for a person"))

const answer = Endpoint.post("answer", "/approvals/:id", {
  params: { id: Text },
  payload: Schema.Struct({
    approved: Schema.Boolean,
    reason: optional(Text),
    reply: optional(Text),
    session: optional(Session),
    wait: Wait
  }),
  success: stored({ session: Text })
}).annotateMerge(strictly("Approve, deny or reply to a call"))

const waiting = Endpoint.get("waiting", "/waiting", {
  query: { session: optional(Session) },
  success: sparse(Schema.Struct({ waiting: Schema.Array(WaitingItem) }))
}).annotateMerge(summarised("List everything that waits, with what it waits for"))

const deliver = Endpoint.post("deliver", "/deliver", {
  headers: { "idempotency-key": optional(Text) },
  payload: Schema.Struct({ session: Session, event: Text, payload: optional(Schema.Json) }),
  success: Schema.Struct({ session: Text, status: Schema.Literals(["delivered", "kept", "duplicate"]) }).pipe(
    HttpApiSchema.status(202)
  )
}).annotateMerge(strictly("Give a session an event that a call waits for, or will"))

const setAside = Endpoint.get("setAside", "/set-aside", {
  success: sparse(
    Schema.Struct({
      messages: Schema.Array(Schema.Struct({ session: Text, key: Text, at: Schema.Finite, content: optional(Content) }))
    })
  )
}).annotateMerge(summarised("List the messages that were set aside because they kept ending the process"))

const retry = Endpoint.post("retry", "/set-aside/retry", {
  payload: Schema.Struct({ session: Session, key: Text }),
  success: Schema.Struct({ session: Text, key: Text }).pipe(HttpApiSchema.status(202))
}).annotateMerge(strictly("Queue one of those again, under a new key"))

const agUi = AgUiServer.endpoint("agUi", "/ag-ui").annotateMerge(summarised("Take one AG-UI run"))

const UiStream = HttpApiSchema.WithHeaders(HttpApiSchema.StreamSse({ data: Chunk, keepAlive: "15 seconds" }), {
  "x-vercel-ai-ui-message-stream": Schema.Literal("v1")
})

const chat = Endpoint.post("chat", "/chat", { payload: ChatRequest, success: UiStream }).annotateMerge(
  summarised("Take one request of the AI SDK's useChat")
)

const resumeChat = Endpoint.get("resumeChat", "/chat/:id/stream", {
  params: { id: Session },
  success: [UiStream, HttpApiSchema.NoContent]
}).annotateMerge(summarised("Stream a chat's last turn from its start"))

const openApi = Endpoint.get("openApi", "/openapi.json", { success: Schema.Unknown }).annotateMerge(
  summarised("This document")
)

const health = Endpoint.get("health", "/health", {
  success: [
    Schema.Struct({
      status: Schema.Literals(["ok", "degraded"]),
      problems: Schema.optionalKey(Schema.Array(Schema.Literals(["channel", "store", "provider", "stalled"])))
    }),
    Schema.Struct({ status: Schema.Literal("draining") }).pipe(HttpApiSchema.status(503))
  ]
}).annotateMerge(summarised("Say whether messages are taken, and what is failing. It needs no credentials"))

/** The `HttpApi` of Capstan's routes. Give it to `HttpApiClient.make` for a typed client, or to `OpenApi.fromApi`. */
export class Api extends HttpApi.make("capstan")
  .add(
    HttpApiGroup.make("capstan", { topLevel: true })
      .add(
        send,
        events,
        cancel,
        resume,
        queue,
        sessions,
        tape,
        search,
        approvals,
        answer,
        waiting,
        deliver,
        setAside,
        retry,
        agUi,
        chat,
        resumeChat,
        openApi
      )
      .middleware(Authentication)
      .add(health)
  )
  .add(Inspection)
  .annotateMerge(OpenApi.annotations({ title: "Capstan", version })) {}
