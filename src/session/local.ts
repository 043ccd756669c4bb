/** The owner of the sessions whose turns run in this process. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { AbortTurn, ConfigurationError, type StoreError, type TurnError } from "../core/Errors.ts"
import { abandonable, StopTimeout } from "../stage/abandon.ts"
import { Turn } from "../stage/Turn.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { reportResumed, reportsIn } from "./background.ts"
import { makeHolds, type RunningTurn } from "./holds.ts"
import { enqueue } from "./Inbox.ts"
import {
  type Background,
  type Job,
  type Outlets,
  Sessions,
  type Stopping,
  type TakeOptions,
  Turns
} from "./Sessions.ts"
import { makeWorkers, type WorkerOptions } from "./workers.ts"

const cancelled = Effect.failSync(() => new AbortTurn({ message: "The turn was cancelled." }))

export type LocalSessions = Effect.Success<typeof makeLocal>

export const makeLocal = Effect.gen(function* () {
  const [turns, store] = [yield* Turns, yield* TapeStore]
  const { hold, holdTape, running } = makeHolds(store)
  let attached: Outlets | undefined
  const outlet = () => attached?.send

  const stopTimeout = yield* StopTimeout

  /** What wakes a session's worker, while inboxes are served here. */
  let rouse: ((id: TapeId) => Effect.Effect<void, StoreError>) | undefined
  /** The sessions that have been sent a report, so that no other turn has to read its inbox at each step. */
  const reported = new Set<string>()
  const background: Background = {
    isServed: () => rouse !== undefined,
    post: Effect.fnUntraced(function* (id, item) {
      yield* enqueue(store, id, item)
      if (rouse === undefined || (item.kind === "returned" && running.of(id).size > 0)) reported.add(tapeKey(id))
      if (rouse !== undefined) yield* rouse(id)
    })
  }
  const reports = Turn.use((turn) =>
    reported.size > 0 && reported.delete(tapeKey(turn))
      ? reportsIn(store, { namespace: turn.namespace, session: turn.session }, background.isServed())
      : Effect.succeed([])
  )

  const takeAs = (turn: RunningTurn, job: Job, options: TakeOptions) =>
    abandonable(
      turns.take(job, { outlet, steers: reports, ...options }, (id) => hold(id, turn, options)),
      stopTimeout,
      () => `A turn of session "${turn.tape?.id.session ?? job.session}"`,
      Effect.suspend(() => (turn.held ? Scope.close(turn.held, Exit.interrupt()) : Effect.void))
    )

  /** A program's turn has a fiber of its own, so that a cancel stops the turn and not the program. */
  const direct = <A>(work: (turn: RunningTurn) => Effect.Effect<A, TurnError>) =>
    Effect.suspend(() => {
      let turn: RunningTurn | undefined
      const taking = Effect.withFiber((fiber) => work((turn = { fiber, isDirect: true })))
      return Effect.acquireUseRelease(
        Effect.forkChild(taking, { startImmediately: true }),
        (fiber) =>
          Effect.flatMap(Fiber.await(fiber), (exit) => (Exit.isFailure(exit) && turn?.isStopped ? cancelled : exit)),
        Fiber.interrupt
      )
    })

  /** A turn that has released its tape is over, and still sends its reply. */
  const directTurns = (id: TapeId, which: Stopping["direct"]) =>
    [...running.of(id)].filter(
      ({ isDirect, tape }) => isDirect && which !== "none" && (tape?.isOpen ?? which === "all")
    )

  /** Sends the outbounds of a program's turns to a router, until the scope closes. */
  const bind = (outlets: Outlets) =>
    Effect.acquireRelease(
      Effect.suspend(() =>
        attached === undefined
          ? Effect.succeed((attached = outlets))
          : Effect.fail(new ConfigurationError({ message: "This runtime has a router already." }))
      ),
      () => Effect.sync(() => (attached = undefined))
    )

  const serveInboxes = Effect.fnUntraced(function* (options: WorkerOptions) {
    const workers = yield* makeWorkers({ store, holdTape, takeAs, directTurns }, options)
    rouse = workers.rouse
    yield* Effect.addFinalizer(() => Effect.sync(() => (rouse = undefined)))
    return workers
  })

  const sessions = Sessions.of({
    take: (job, options) =>
      direct((turn) =>
        Effect.tap(takeAs(turn, job, options), ({ status }) =>
          job.kind === "resume" && status === "done"
            ? reportResumed(store, { namespace: job.namespace, session: job.session }, background)
            : Effect.void
        )
      ),
    compact: (id) => direct((turn) => turns.compact(id, () => hold(id, turn, {}))),
    beforeTurn: turns.beforeTurn,
    background,
    attach: ({ outlets, ...router }) =>
      Effect.andThen(bind(outlets), serveInboxes({ ...router, outletsFor: () => outlets }))
  })
  return { sessions, store, outlet, bind, serveInboxes }
})

export const layerLocal: Layer.Layer<Sessions, never, Turns | TapeStore> = Layer.effect(
  Sessions,
  Effect.map(makeLocal, ({ sessions }) => sessions)
)
