/** What each route does. Each reaches its namespace through the visitor's `Access`. */
import * as AgUiServer from "effect/ai/AgUiServer"
import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as Response from "effect/http/HttpServerResponse"
import * as Stream from "effect/Stream"
import { hash, randomBytes } from "node:crypto"
import { Approvals } from "../../agent/index.ts"
import { type Accepted, listWaiting, Router, Timers } from "../../channel/index.ts"
import { type Entry, type TapeId, Tapes, TapeStore } from "../../tape/index.ts"
import { startRun } from "./frontEnds/agUi.ts"
import { Api } from "./Api.ts"
import { Visitor } from "./authentication.ts"
import { chat, resumeChat } from "./frontEnds/chat.ts"
import { type withoutUnknownDetails, Refused, errorForClient } from "./errors.ts"
import { answer, followAnswers, followMessage, outcomeOf, submit } from "./exchange.ts"
import { cursorAfter, follow, Included, type Told, watch } from "./follow.ts"
import type { SessionEvent } from "./SessionEvent.ts"
import { makeListing, matching } from "./sessions.ts"

/** A fresh session, or a key's own, so that a repeat finds the same one. */
const sessionFor = (key: string | undefined) =>
  key === undefined ? randomBytes(10).toString("hex") : hash("sha256", key).slice(0, 20)

const receipt = ({ namespace: _, ...accepted }: Accepted) => accepted

const withoutDetails = (entry: Entry, shown: typeof withoutUnknownDetails): Entry => {
  const told = "error" in entry && entry.error ? { ...entry, error: shown(entry.error) } : entry
  if (told.kind !== "model_call" || told.retries === undefined) return told
  return { ...told, retries: told.retries.map((retry) => ({ ...retry, error: shown(retry.error) })) }
}

const eventsOf = Effect.fnUntraced(function* (session: string, after: string | undefined, catchUp?: boolean) {
  const { reading, shown, staying } = yield* Visitor
  const id = yield* reading(session)
  yield* staying
  const failed = (error: Effect.Success<ReturnType<typeof errorForClient>>): Told => ({
    data: { kind: "error", error, retrying: false }
  })
  return follow(id, cursorAfter(after), yield* watch(id, catchUp), shown).pipe(
    // The session may have been begun, or begun again, by somebody else since the stream opened.
    Stream.tap(({ data }) => (data.kind === "started" || data.kind === "handled" ? reading(session) : Effect.void)),
    Stream.prepend<Told>([{ data: { kind: "open" } }]),
    Stream.catchCause((cause) => Stream.fromEffect(Effect.map(errorForClient(cause), failed))),
    // `StreamedEvent` encodes the included kinds too, though its type leaves them out.
    Stream.map(({ data, id }) => ({ id, event: "message", data: data as SessionEvent })),
    Stream.provideService(TapeStore, yield* TapeStore)
  )
})

const pageOf = Effect.fnUntraced(function* (id: TapeId, from = 0, limit = 200) {
  const { shown } = yield* Visitor
  const entries = (yield* Tapes.read(id, { from, limit })).map((entry) => withoutDetails(entry, shown))
  const [next] = yield* (yield* TapeStore).read(id, { from: from + limit, limit: 1 })
  return { entries, next: next?.position }
})

/** What waits in one session, or in all that the visitor may read. */
const waitingIn = Effect.fnUntraced(function* <A extends { readonly session: string }, E, R>(
  session: string | undefined,
  find: (where: Approvals.Where) => Effect.Effect<ReadonlyArray<A>, E, R>
) {
  const { doing, listing } = yield* Visitor
  return yield* session === undefined
    ? listing((namespace) => find({ namespace }))
    : doing(session, { kind: "read" }, find)
})

const hitsOf = Effect.fnUntraced(function* (q: string, session: string | undefined, limit: number | undefined) {
  const { doing, isRestricted, listing } = yield* Visitor
  if (session !== undefined) return yield* doing(session, { kind: "read" }, (id) => Tapes.search(q, { ...id, limit }))
  // Hits in sessions that the visitor may not read must not count towards the limit.
  const found = isRestricted ? yield* listing((namespace) => matching(namespace, { q })) : undefined
  const readable = found && new Set(found.map((each) => each.session))
  return yield* listing((namespace) =>
    Tapes.search(q, { namespace, limit, filter: (_, name) => readable?.has(name) ?? true })
  )
})

export const handlers = (document: () => unknown) =>
  HttpApiBuilder.group(
    Api,
    "capstan",
    Effect.fnUntraced(function* (routes) {
      const router = yield* Router
      const { list, queueOf } = yield* makeListing
      return routes.handleAll({
        send: Effect.fnUntraced(function* ({ headers, payload: { admission, at, content, wait, ...given } }) {
          const key = headers["idempotency-key"]
          const session = given.session ?? sessionFor(key)
          const submitting = submit(session, content, { at, key, preferred: admission && { action: admission } })
          if (!wait) return receipt(yield* submitting)
          const { accepted, steps } = yield* followMessage(session, submitting)
          return { ...receipt(accepted), ...(yield* outcomeOf(steps, wait)) }
        }),

        events: ({ headers, query }) =>
          eventsOf(query.session, headers["last-event-id"] || query.after, query.catchUp).pipe(
            Effect.provideService(Included, query.include ?? [])
          ),

        cancel: Effect.fnUntraced(function* ({ payload: { key, queued, session, timer } }) {
          if (key !== undefined && (queued || timer !== undefined))
            return yield* new Refused({ status: 400, reason: "body", message: "Give key without queued or timer." })
          const cancel = (id: TapeId) => {
            if (key !== undefined) return router.withdraw(key, id)
            return timer === undefined ? router[queued ? "quit" : "cancel"](id) : Timers.remove(timer, id)
          }
          return { cancelled: yield* (yield* Visitor).doing(session, { kind: "cancel" }, cancel) }
        }),

        resume: Effect.fnUntraced(function* ({ payload: { session } }) {
          return { resumed: yield* (yield* Visitor).doing(session, { kind: "retry" }, router.resume) }
        }),

        queue: ({ query }) => Visitor.use(({ doing }) => doing(query.session, { kind: "read" }, queueOf)),

        sessions: ({ query }) => list(query),

        tape: ({ query }) =>
          Visitor.use(({ doing }) =>
            doing(query.session, { kind: "inspect" }, (id) => pageOf(id, query.from, query.limit))
          ),

        search: Effect.fnUntraced(function* ({ query: { limit, q, session } }) {
          const hits = yield* hitsOf(q, session, limit)
          return { hits: hits.map(({ entry: { at, position }, ...hit }) => ({ ...hit, position, at })) }
        }),

        approvals: Effect.fnUntraced(function* ({ query: { session } }) {
          return { approvals: yield* waitingIn(session, Approvals.list) }
        }),

        answer: Effect.fnUntraced(function* ({ params: { id }, payload: { session: named, wait, ...approval } }) {
          if (wait) yield* (yield* Visitor).staying
          const { session } = yield* answer(id, approval, named)
          if (!wait) return { session }
          return { session, ...(yield* outcomeOf(Stream.unwrap(followAnswers(session, [id], Effect.void)), wait)) }
        }),

        waiting: Effect.fnUntraced(function* ({ query: { session } }) {
          return { waiting: yield* waitingIn(session, listWaiting) }
        }),

        deliver: Effect.fnUntraced(function* ({ headers, payload: { event, payload, session } }) {
          return yield* (yield* Visitor).doing(session, { kind: "deliver", event }, (id) =>
            router.deliver(event, payload, { ...id, key: headers["idempotency-key"] })
          )
        }),

        setAside: Effect.fnUntraced(function* () {
          const found = yield* (yield* Visitor).listing((namespace) => router.listSetAside({ namespace }))
          return { messages: found.map(({ namespace: _, ...message }) => message) }
        }),

        retry: Effect.fnUntraced(function* ({ payload: { key, session } }) {
          return {
            session,
            key: yield* (yield* Visitor).doing(session, { kind: "retry" }, (id) => router.retrySetAside(key, id))
          }
        }),

        agUi: (request) => Effect.flatMap(startRun(request.payload), (run) => AgUiServer.handler(() => run)(request)),

        chat: ({ payload }) => chat(payload),

        resumeChat: ({ params }) => resumeChat(params.id),

        openApi: () =>
          Visitor.use(({ describing }) => Effect.map(describing("api"), () => Response.jsonUnsafe(document()))),

        health: Effect.fnUntraced(function* () {
          if (yield* router.isDraining) return { status: "draining" } as const
          const { problems } = yield* router.health
          return problems.length === 0 ? ({ status: "ok" } as const) : ({ status: "degraded", problems } as const)
        })
      })
    })
  )
