/** What each route does. The namespace is always the visitor's. */
import * as AgUiServer from "effect/ai/AgUiServer"
import * as Effect from "effect/Effect"
import * as HttpApiBuilder from "effect/http-api/HttpApiBuilder"
import * as Response from "effect/http/HttpServerResponse"
import * as Stream from "effect/Stream"
import { createHash, randomBytes } from "node:crypto"
import { Approvals } from "../../agent/index.ts"
import { type Accepted, listWaiting, Router, Timers } from "../../channel/index.ts"
import { type Entry, Tapes, TapeStore } from "../../tape/index.ts"
import { startRun } from "./agUi.ts"
import { Api } from "./Api.ts"
import { Visitor } from "./authentication.ts"
import { discreet, tellable } from "./errors.ts"
import { answer, followAnswers, followMessage, outcomeOf, submit } from "./exchange.ts"
import { cursorAfter, follow, type Told, watch } from "./follow.ts"
import { makeListing } from "./sessions.ts"

/** A fresh session, or a key's own, so that a repeat finds the same one. */
const sessionFor = (key: string | undefined) =>
  (key === undefined ? randomBytes(10) : createHash("sha256").update(key).digest().subarray(0, 10)).toString("hex")

const receipt = ({ namespace: _, ...accepted }: Accepted) => accepted

const withoutDetails = (entry: Entry): Entry =>
  "error" in entry && entry.error ? { ...entry, error: discreet(entry.error) } : entry

const eventsOf = Effect.fnUntraced(function* (session: string, after: string | undefined) {
  const { namespace, staying } = yield* Visitor
  yield* staying
  const id = { namespace, session }
  const failed = (error: Effect.Success<ReturnType<typeof tellable>>): Told => ({
    data: { kind: "error", error, retrying: false }
  })
  return follow(id, cursorAfter(after), yield* watch(id)).pipe(
    Stream.prepend<Told>([{ data: { kind: "open" } }]),
    Stream.catchCause((cause) => Stream.fromEffect(Effect.map(tellable(cause), failed))),
    Stream.map(({ data, id }) => ({ id, event: "message", data })),
    Stream.provideService(TapeStore, yield* TapeStore)
  )
})

const pageOf = Effect.fnUntraced(function* (session: string, from = 0, limit = 200) {
  const id = { namespace: (yield* Visitor).namespace, session }
  const entries = (yield* Tapes.read(id, { from, limit })).map(withoutDetails)
  const [next] = yield* (yield* TapeStore).read(id, { from: from + limit, limit: 1 })
  return { entries, next: next?.position }
})

export const handlers = (document: () => unknown) =>
  HttpApiBuilder.group(
    Api,
    "capstan",
    Effect.fnUntraced(function* (routes) {
      const router = yield* Router
      const list = yield* makeListing
      return routes.handleAll({
        send: Effect.fnUntraced(function* ({ headers, payload: { admission, at, content, wait, ...given } }) {
          const key = headers["idempotency-key"]
          const session = given.session ?? sessionFor(key)
          const submitting = submit(session, content, { at, key, preferred: admission && { action: admission } })
          if (!wait) return receipt(yield* submitting)
          const { accepted, steps } = yield* followMessage(session, submitting)
          return { ...receipt(accepted), ...(yield* outcomeOf(steps, wait)) }
        }),

        events: ({ headers, query }) => eventsOf(query.session, headers["last-event-id"] || query.after),

        cancel: Effect.fnUntraced(function* ({ payload: { queued, session, timer } }) {
          const { namespace } = yield* Visitor
          if (timer !== undefined) return { cancelled: yield* Timers.remove(timer, { namespace, session }) }
          return { cancelled: yield* router[queued ? "quit" : "cancel"]({ namespace, session }) }
        }),

        sessions: ({ query }) => Visitor.use(({ namespace }) => list(namespace, query)),

        tape: ({ query }) => pageOf(query.session, query.from, query.limit),

        search: Effect.fnUntraced(function* ({ query: { limit, q, session } }) {
          const hits = yield* Tapes.search(q, { namespace: (yield* Visitor).namespace, session, limit })
          return { hits: hits.map(({ entry: { at, position }, ...hit }) => ({ ...hit, position, at })) }
        }),

        approvals: Effect.fnUntraced(function* ({ query: { session } }) {
          return { approvals: yield* Approvals.list({ namespace: (yield* Visitor).namespace, session }) }
        }),

        answer: Effect.fnUntraced(function* ({ params: { id }, payload: { session: named, wait, ...approval } }) {
          if (wait) yield* (yield* Visitor).staying
          const { session } = yield* answer(id, approval, named)
          if (!wait) return { session }
          return { session, ...(yield* outcomeOf(Stream.unwrap(followAnswers(session, [id], Effect.void)), wait)) }
        }),

        waiting: Effect.fnUntraced(function* ({ query: { session } }) {
          return { waiting: yield* listWaiting({ namespace: (yield* Visitor).namespace, session }) }
        }),

        deliver: Effect.fnUntraced(function* ({ headers, payload: { event, payload, session } }) {
          const { namespace } = yield* Visitor
          return yield* router.deliver(event, payload, { namespace, session, key: headers["idempotency-key"] })
        }),

        setAside: Effect.fnUntraced(function* () {
          const found = yield* router.setAside({ namespace: (yield* Visitor).namespace })
          return { messages: found.map(({ namespace: _, ...message }) => message) }
        }),

        retry: Effect.fnUntraced(function* ({ payload: { key, session } }) {
          return { session, key: yield* router.retry(key, { namespace: (yield* Visitor).namespace, session }) }
        }),

        agUi: (request) => Effect.flatMap(startRun(request.payload), (run) => AgUiServer.handler(() => run)(request)),

        openApi: () => Effect.sync(() => Response.jsonUnsafe(document())),

        health: Effect.fnUntraced(function* () {
          if (yield* router.isDraining) return { status: "draining" } as const
          const { problems } = yield* router.health
          return problems.length === 0 ? ({ status: "ok" } as const) : ({ status: "degraded", problems } as const)
        })
      })
    })
  )
