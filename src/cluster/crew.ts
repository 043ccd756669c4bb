/** A router's side of a cluster: it stores messages, leaves word for their runners, and lends them its channels. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import type { Crew, Hire } from "../channel/Crew.ts"
import type { Viewer } from "../channel/outlets.ts"
import { enqueue } from "../channel/queue.ts"
import { makeWatchers } from "../channel/watchers.ts"
import { captured } from "../stage/Owner.ts"
import { tapeKey } from "../tape/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { waitingLines } from "../tape/waitingLines.ts"
import { sendError } from "./crossing.ts"
import { type Clients, type Delivery, type Errand, leaveWord, persistently, warnOfSilence } from "./Session.ts"

/** How long a runner is waited for, where the store has the news anyway. */
const BRIEFLY = "2 seconds"

export const makeCrew = Effect.fnUntraced(function* (clients: Clients, { store, outlets, speaking }: Hire) {
  const front = randomUUID()
  const scope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const run = Effect.runForkWith(yield* captured)
  const lines = waitingLines()
  const attended = new Map<string, { isStirred: boolean; ended: Effect.Effect<void> }>()

  /** Runs a runner's errands, in order, until the session's inbox is empty. */
  const runErrands = Effect.fnUntraced(function* (id: TapeId) {
    const silence = yield* Effect.forkScoped(warnOfSilence(id))
    const views = new Map<string, { viewer: Viewer | undefined; scope: Scope.Closeable }>()
    const end = Effect.fnUntraced(function* (ticket: string) {
      const view = views.get(ticket)
      views.delete(ticket)
      if (view !== undefined) yield* Effect.andThen(view.viewer?.end ?? Effect.void, Scope.close(view.scope, Exit.void))
    })
    const handle = Effect.fnUntraced(function* (errand: Errand) {
      if (errand.kind === "begun")
        return yield* Effect.andThen(Fiber.interrupt(silence), Effect.forEach([...views.keys()], end))
      const { ticket } = errand
      if (errand.kind === "end") return yield* end(ticket)
      if (errand.kind === "show") return yield* views.get(ticket)?.viewer?.show(errand.events) ?? Effect.void
      if (errand.kind === "view") {
        const own = yield* Scope.fork(yield* Effect.scope)
        return views.set(ticket, { viewer: yield* Scope.provide(outlets.viewer(errand.inbound), own), scope: own })
      }
      const delivery: Delivery = yield* Effect.match(outlets.send(errand.outbound, errand.about), {
        onSuccess: (isSent) => ({ isSent }),
        onFailure: (error) => ({ error: sendError(error) })
      })
      return yield* clients(id).Delivered({ ticket, delivery })
    })
    yield* Stream.runForEach(clients(id).Attend({ id, front, channels: speaking() }), handle)
  }, Effect.scoped)

  const attend = (id: TapeId) => {
    const key = tapeKey(id)
    const known = attended.get(key)
    if (known !== undefined) return void (known.isStirred = true)
    const state = { isStirred: true, ended: Effect.void }
    attended.set(key, state)
    const attending = Effect.gen(function* () {
      while (state.isStirred) {
        state.isStirred = false
        yield* Effect.catchDefect(persistently(runErrands(id)), (defect) =>
          Effect.logError(`This node has stopped attending session "${id.session}".`, defect)
        )
      }
      attended.delete(key)
    })
    const fiber = Fiber.runIn(run(attending), scope)
    state.ended = Effect.asVoid(Fiber.await(fiber))
    fiber.addObserver(() => attended.get(key) === state && attended.delete(key))
  }

  const wake = (id: TapeId) => Effect.suspend(() => (attend(id), leaveWord(clients, id)))

  const closing = Deferred.makeUnsafe<void>()
  yield* Effect.addFinalizer(() => Deferred.succeed(closing, undefined))

  /** It returns once the runner has the watcher, so that nothing of a turn that starts after it is missed. */
  const watch = Effect.fnUntraced(function* (id: TapeId) {
    const [begun, watchers] = [Deferred.makeUnsafe<void>(), makeWatchers()]
    const activity = yield* watchers.watch(id)
    const hearing = Stream.runForEach(
      Stream.suspend(() => clients(id).Watch({ id })),
      (each) =>
        each.kind === "begun" ? Deferred.succeed(begun, undefined) : Effect.sync(() => watchers.tell(id, each))
    )
    yield* Effect.raceFirst(Effect.forever(persistently(hearing)), Deferred.await(closing)).pipe(
      Effect.andThen(watchers.end),
      Effect.forkScoped
    )
    yield* Effect.timeoutOption(Deferred.await(begun), BRIEFLY)
    return activity
  })

  return {
    alone: (id, work) => Effect.scoped(Effect.andThen(lines.hold(tapeKey(id)), work)),
    // A message is acknowledged only when both are stored, and neither is left without the other by a disconnect.
    post: (id, item) =>
      Effect.uninterruptible(
        Effect.tap(enqueue(store, id, { ...item, front: { id: front, channels: speaking() } }), wake(id))
      ),
    wake,
    // A runner finds a session's unfinished work for itself.
    inherit: () => {},
    load: () => attended.size,
    isAwake: (id) => attended.has(tapeKey(id)),
    idle: (id) => Effect.suspend(() => attended.get(tapeKey(id))?.ended ?? Effect.void),
    allIdle: Effect.whileLoop({
      while: () => attended.size > 0,
      body: () => attended.values().next().value!.ended,
      step: () => {}
    }),
    stop: (id, keys) =>
      keys.length === 0
        ? Effect.void
        : Effect.asVoid(
            Effect.timeoutOption(persistently(Effect.suspend(() => clients(id).Stop({ id, keys }))), BRIEFLY)
          ),
    watch
  } satisfies Crew
})
