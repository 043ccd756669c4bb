/** A worker for each session whose inbox has work. It carries out what `plan` says, until there is nothing left. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Latch from "effect/Latch"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { ConfigurationError, errorJson, type ErrorJson, StoreError, type TurnError } from "../core/Errors.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { captured } from "../stage/pluginScope.ts"
import type { HoldTape } from "../tape/holdTape.ts"
import type { Store } from "../tape/siblings.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { reportChild } from "./background.ts"
import { makeLocks, makeSessionFibers } from "./bySession.ts"
import { sendHome, tapeFor } from "./forks.ts"
import { type RunningTurn, stopTurns } from "./holds.ts"
import { type Burst, enqueue, Inbox, isForked, keyOf, type Note, recordedEnvelope, type Work } from "./Inbox.ts"
import type { Outcome } from "./perform.ts"
import { plan } from "./plan.ts"
import { isTemporary } from "./retries.ts"
import type { AttachedRouter, Inboxes, Job, Outlets, Stopping, TakeOptions } from "./Sessions.ts"
import { type Ending, settle } from "./settle.ts"
import { Tally } from "./slots.ts"
import { makeTries } from "./tries.ts"
import { makeWatchers } from "./watchers.ts"

const STORE_RETRIES = Schedule.min([Schedule.exponential("500 millis"), Schedule.spaced("8 seconds")])

/** With no time for retries, a store that is busy or full is tried for about two minutes, and then at the next message. */
const FEW_TRIES = 18

const queueDepth = Metric.gauge("capstan_queue_depth", {
  description: "Messages that wait behind their session's turn."
})

class Worker {
  /** The turns that are running, by the inbox key of their first work. */
  readonly running = new Map<string, RunningTurn>()
  /** Endings that are not yet on the tape. */
  readonly ended = new Map<string, Ending>()
  /** Why a turn has left its work queued. */
  failure: StoreError | undefined
  /** The messages behind the one whose turn it is, as the inbox was last read. */
  depth = 0
  /** It ended because the inbox was empty. */
  isFinished = false
}

/** What workers need of the local owner. */
interface Local {
  readonly store: Store
  readonly holdTape: HoldTape
  readonly takeAs: (turn: RunningTurn, job: Job, options: TakeOptions) => Effect.Effect<TurnResult, TurnError>
  readonly directTurns: (id: TapeId, which: Stopping["direct"]) => ReadonlyArray<RunningTurn>
}

export interface WorkerOptions extends Pick<AttachedRouter, "objection" | "limits"> {
  readonly outletsFor: (id: TapeId, work: Work) => Outlets
  readonly saw?: AttachedRouter["saw"]
  /** In a cluster, sessions come and go. */
  readonly placement?: {
    readonly isHere: (id: TapeId) => boolean
    readonly wake: (id: TapeId) => Effect.Effect<void, StoreError>
  }
}

export const makeWorkers = Effect.fnUntraced(function* (
  { store, holdTape, takeAs, directTurns }: Local,
  { outletsFor, objection, limits, saw, placement }: WorkerOptions
) {
  const watchers = makeWatchers()
  yield* Effect.addFinalizer(() => watchers.end)
  // Workers stop before turns do, so that none mistakes a shutdown for a cancel. The turn's message then stays queued.
  const turnScope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const services = yield* captured
  const exclusively = makeLocks()
  const tryAt = yield* makeTries(limits)
  const load = new Tally()
  /** The sessions whose work is held up by the store, each with the error. */
  const heldUp = new Map<string, ErrorJson>()

  queueDepth.modifyUnsafe(0, services)
  const measure = (worker: Worker, depth: number) => {
    if (depth !== worker.depth) queueDepth.modifyUnsafe(depth - worker.depth, services)
    worker.depth = depth
  }

  const persistently = <A, E extends TurnError>(work: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.retry(work, {
      schedule: STORE_RETRIES,
      while: (failure: TurnError) => (limits.retryFor > 0 ? isTemporary(failure) : failure.kind === "temporary"),
      times: limits.retryFor > 0 ? undefined : FEW_TRIES
    })

  const checkObjection = Effect.fnUntraced(function* (id: TapeId, work: Work) {
    if (objection === undefined) return
    const message = objection(yield* recordedEnvelope(store, id, work))
    if (message !== undefined) return yield* new ConfigurationError({ message })
  })

  const start = (home: TapeId, woken: Latch.Latch, worker: Worker, burst: Burst, notes: ReadonlyArray<Note>) => {
    const [work] = burst
    const performing = Effect.gen(function* () {
      const turn: RunningTurn = { fiber: yield* Effect.fiber, isDirect: false }
      worker.running.set(keyOf(work), turn)
      const take = (job: Job, options: TakeOptions) =>
        takeAs(turn, job, { ...options, warnsOfChange: placement !== undefined })
      const outcome = yield* tryAt(
        { store, home, turn, take, outlets: outletsFor(home, work), watchers, saw },
        burst,
        notes
      )
      saw?.(outcome)
      // The reply has been sent, so only this is tried again.
      const parent =
        (yield* persistently(sendHome(store, tapeFor(home, work)))) ??
        (yield* persistently(reportChild(store, home, work, outcome)))
      // This worker looks again when the turn ends, so only another session's has to be woken.
      if (parent !== undefined && !isForked(work)) yield* (placement?.wake ?? wake)(parent)
      return outcome
    })
    load.add(home.namespace, Number(isForked(work)))
    Fiber.runIn(Effect.runForkWith(services)(performing), turnScope).addObserver((exit) => {
      load.add(home.namespace, -Number(isForked(work)))
      worker.running.delete(keyOf(work))
      const failure = Option.getOrUndefined(Exit.findErrorOption(exit))
      const { due, ...ending }: Outcome = Exit.isSuccess(exit)
        ? exit.value
        : { status: Exit.hasDies(exit) ? "failed" : "cancelled" }
      if (failure instanceof StoreError) worker.failure = failure
      else if (due === undefined) for (const each of burst) worker.ended.set(keyOf(each), ending)
      woken.openUnsafe()
    })
  }

  const record = Effect.fnUntraced(function* (id: TapeId, worker: Worker) {
    const endings = new Map(worker.ended)
    const settled = yield* Effect.scoped(Effect.flatMap(holdTape(id), (tape) => settle(tape, endings)))
    for (const key of endings.keys()) worker.ended.delete(key)
    for (const { item, entry } of settled) {
      const status = entry.kind === "handled" ? entry.status : entry.kind === "dropped" ? "dropped" : "done"
      watchers.tell(id, { kind: "handled", key: item.id, status })
    }
  })

  /** Stops and starts turns as the plan says, and gives what comes next. */
  const act = Effect.fnUntraced(function* (id: TapeId, woken: Latch.Latch, worker: Worker) {
    woken.closeUnsafe()
    const { running, ended } = worker
    // Recording reads the inbox for itself.
    if (ended.size > 0 && running.size === 0 && worker.failure === undefined) return "record"
    const inbox = yield* Inbox.read(store, id)
    measure(worker, inbox.line.length - (inbox.next?.work.length ?? 0))
    const [now, mayStart] = [yield* Clock.currentTimeMillis, placement?.isHere(id) ?? true]
    const { failure } = worker
    worker.failure = undefined
    if (failure !== undefined) return yield* failure

    const planned = plan(inbox, { running, ended, now, mayStart })
    for (const key of planned.stop) running.get(key)?.fiber.interruptUnsafe()
    for (const burst of planned.start) {
      for (const work of burst) yield* checkObjection(id, work)
      start(id, woken, worker, burst, inbox.notesOf(burst[0]))
    }
    worker.isFinished = planned.next === "finish" && mayStart
    return planned.next
  })

  /** Goes on until something is recorded, so that the tries of one turn count together. It says whether there is more. */
  const advance = Effect.fnUntraced(function* (id: TapeId, woken: Latch.Latch, worker: Worker) {
    heldUp.delete(tapeKey(id))
    while (true) {
      worker.isFinished = false
      const next = yield* exclusively(id, act(id, woken, worker))
      if (next === "finish") return false
      if (next === "record") return yield* Effect.as(record(id, worker), true)
      yield* next === Infinity ? woken.await : Effect.timeoutOption(woken.await, next)
    }
  })

  const holdUp = (id: TapeId, error: ErrorJson) => {
    heldUp.set(tapeKey(id), error)
    saw?.({ status: "failed", error })
  }

  const serve = (id: TapeId, woken: Latch.Latch, worker: Worker): Effect.Effect<void> =>
    advance(id, woken, worker).pipe(
      Effect.tapErrorTag("StoreError", (failure) => Effect.sync(() => holdUp(id, errorJson(failure)))),
      persistently,
      Effect.catchCause((cause) =>
        Effect.logError(`Session "${id.session}" has work that cannot be done now. It stays queued.`, cause).pipe(
          // A worker outlasts its turns. The next would not know of them, and could neither stop them nor wait for them.
          Effect.flatMap(() => (worker.running.size > 0 ? Effect.as(woken.await, true) : Effect.succeed(false)))
        )
      ),
      Effect.repeat({ while: (hasMore) => hasMore }),
      Effect.ensuring(Effect.sync(() => measure(worker, 0))),
      Effect.asVoid
    )

  const workers = yield* makeSessionFibers(() => new Worker(), serve, load)
  const wake = (id: TapeId) => Effect.sync(() => void workers.wake(id))

  const inboxes: Inboxes = {
    ...workers,
    exclusively,
    wake,
    // The worker counts from before the item is stored, and looks at the inbox only when `exclusively` is over.
    post: (id, item) => Effect.andThen(wake(id), enqueue(store, id, item)),
    stop: (id, { keys, direct }) =>
      Effect.suspend(() =>
        stopTurns([...keys.flatMap((key) => workers.get(id)?.state.running.get(key) ?? []), ...directTurns(id, direct)])
      ),
    watch: watchers.watch,
    heldUp
  }
  return {
    ...inboxes,
    /** Has a session's inbox looked at, wherever the session is. */
    rouse: placement?.wake ?? wake,
    /** Wakes the session's worker, waits for it, and says whether it left nothing to do. */
    finish: (id: TapeId) =>
      Effect.suspend(() => {
        const { fiber, state } = workers.wake(id)
        return Effect.map(Fiber.await(fiber), () => state.isFinished)
      }),
    /** Stops the worker, and then its turns, whose work therefore stays queued. */
    dismiss: Effect.fnUntraced(function* (id: TapeId) {
      const worker = workers.get(id)
      if (worker === undefined) return
      yield* Fiber.interrupt(worker.fiber)
      yield* stopTurns([...worker.state.running.values()])
    })
  }
})
