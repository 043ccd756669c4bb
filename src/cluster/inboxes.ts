/** A router's side of a cluster: it stores messages, wakes their runners, and lends those its channels. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { withWork } from "../channel/health.ts"
import type { StoreError } from "../core/Errors.ts"
import { makeLocks, makeSessionFibers } from "../session/bySession.ts"
import { enqueue, Inbox } from "../session/Inbox.ts"
import type { AttachedRouter, Inboxes, Viewer } from "../session/Sessions.ts"
import { makeWatchers } from "../session/watchers.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import { type ChannelRequest, type Clients, retryingOnMove, sendFor, wakeRunner, warnOfSilence } from "./Session.ts"

/** How long a runner is waited for, where the store has the news anyway. */
const BRIEFLY = "2 seconds"

const ADOPT_EVERY = "5 seconds"

export const makeInboxes = Effect.fnUntraced(function* (
  clients: Clients,
  store: Store,
  { outlets, speaking, limits: { retryFor } }: AttachedRouter
) {
  const router = randomUUID()

  /** Does what a session's runner asks of the channels, in order, until the session's inbox is empty. */
  const attend = Effect.fnUntraced(function* (id: TapeId) {
    const silence = yield* Effect.forkScoped(warnOfSilence(id))
    const views = new Map<string, { viewer: Viewer | undefined; scope: Scope.Closeable }>()
    const end = Effect.fnUntraced(function* (ticket: string) {
      const view = views.get(ticket)
      views.delete(ticket)
      if (view !== undefined) yield* Effect.andThen(view.viewer?.end ?? Effect.void, Scope.close(view.scope, Exit.void))
    })
    const handle = Effect.fnUntraced(function* (request: ChannelRequest) {
      if (request.kind === "begun")
        return yield* Effect.andThen(Fiber.interrupt(silence), Effect.forEach([...views.keys()], end))
      const { ticket } = request
      if (request.kind === "end") return yield* end(ticket)
      if (request.kind === "show") return yield* views.get(ticket)?.viewer?.show(request.events) ?? Effect.void
      if (request.kind === "send") return yield* sendFor(clients, id, outlets.send, request)
      const scope = yield* Scope.fork(yield* Effect.scope)
      return views.set(ticket, { viewer: yield* Scope.provide(outlets.viewer(request.inbound), scope), scope })
    })
    yield* Stream.runForEach(clients(id).Attend({ id, router, channels: speaking() }), handle)
  }, Effect.scoped)

  /** A child in the background that has gone on by itself reports to its parent, whose reply then needs this router. */
  const attendParent = Effect.fnUntraced(
    function* (id: TapeId): Effect.fn.Return<void, StoreError> {
      const parent = id.session.includes("/") ? lastTurn(yield* readHeld(store, id))?.start.parent : undefined
      if (parent?.background !== undefined) attended.wake({ ...id, session: parent.session })
    },
    Effect.catch(({ message }) => Effect.logWarning(message))
  )

  const attended = yield* makeSessionFibers(constVoid, (id): Effect.Effect<void> =>
    Effect.catchDefect(Effect.andThen(retryingOnMove(attend(id)), attendParent(id)), (defect) =>
      Effect.logError(`This node has stopped attending session "${id.session}".`, defect)
    )
  )
  const wake = (id: TapeId) => Effect.suspend(() => (attended.wake(id), wakeRunner(clients, id)))

  /** Attends the sessions whose replies wait for a channel that is open here, because their own router has gone. */
  const adopt = Effect.fnUntraced(function* () {
    for (const id of speaking().length > 0 ? yield* withWork(store, undefined) : []) {
      if (attended.isAwake(id)) continue
      const inbox = yield* Inbox.read(store, id)
      const unclaimed = [...inbox.line, ...inbox.forked].filter((work) =>
        inbox.notesOf(work).some(({ event }) => event === "unclaimed")
      )
      if (unclaimed.some(({ front }) => front?.channels.some((name) => speaking().includes(name)))) attended.wake(id)
    }
  })
  yield* Effect.suspend(adopt).pipe(
    Effect.catch(({ message }) =>
      Effect.logWarning(`The replies of routers that have gone cannot be looked for: ${message}`)
    ),
    Effect.delay(ADOPT_EVERY),
    Effect.forever,
    Effect.forkScoped
  )

  const closing = Deferred.makeUnsafe<void>()
  yield* Effect.addFinalizer(() => Deferred.succeed(closing, undefined))

  /** It returns once the runner has the watcher, so that nothing of a turn that starts after it is missed. */
  const watch: Inboxes["watch"] = Effect.fnUntraced(function* (id, include, catchUp) {
    const [begun, watchers] = [Deferred.makeUnsafe<void>(), makeWatchers()]
    const activity = yield* watchers.watch(id, include)
    const hearing = Stream.runForEach(
      Stream.suspend(() => clients(id).Watch({ id, include, catchUp: catchUp && !Deferred.isDoneUnsafe(begun) })),
      (each) =>
        each.kind === "begun" ? Deferred.succeed(begun, undefined) : Effect.sync(() => watchers.tell(id, each))
    )
    yield* Effect.raceFirst(Effect.forever(retryingOnMove(hearing)), Deferred.await(closing)).pipe(
      Effect.andThen(watchers.end),
      Effect.forkScoped
    )
    yield* Effect.timeoutOption(Deferred.await(begun), BRIEFLY)
    return activity
  })

  return {
    ...attended,
    heldUp: new Map(),
    exclusively: makeLocks(),
    // A message is acknowledged only when both are stored, and neither is left without the other by a disconnect.
    post: (id, item) =>
      Effect.uninterruptible(
        Effect.tap(enqueue(store, id, { ...item, front: { id: router, channels: speaking(), retryFor } }), wake(id))
      ),
    wake,
    stop: (id, which) =>
      which.keys.length === 0 && which.direct === "none"
        ? Effect.succeed(false)
        : Effect.timeoutOrElse(retryingOnMove(Effect.suspend(() => clients(id).Stop({ id, which }))), {
            duration: BRIEFLY,
            orElse: () => Effect.succeed(false)
          }),
    watch
  } satisfies Inboxes
})
