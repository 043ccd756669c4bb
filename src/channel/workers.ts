/** A fiber for each session that has work: it takes the inbox's turns in order, and ends when the inbox is empty. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Metric from "effect/Metric"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { ConfigurationError, type StoreError } from "../core/Errors.ts"
import { captured } from "../stage/Owner.ts"
import { tapeKey } from "../tape/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import { waitingLines } from "../tape/waitingLines.ts"
import type { Objection } from "./Crew.ts"
import { forkFor, sendHome } from "./forks.ts"
import { perform, type Shared } from "./perform.ts"
import { keyOf, type Message, Queue, type Work } from "./queue.ts"
import { type Ending, isUnsettled, settle } from "./settle.ts"

/** A store that is busy or full is tried again for about two minutes. Then the work waits for the next message. */
const RETRY = { schedule: Schedule.min([Schedule.exponential("500 millis"), Schedule.spaced("8 seconds")]), times: 18 }

const queueDepth = Metric.gauge("capstan_queue_depth", {
  description: "Messages that wait behind their session's turn."
})

class Worker {
  /** The turns that are running, by the inbox key of their first work. */
  readonly turns = new Map<string, Fiber.Fiber<Ending, StoreError>>()
  /** Endings that are not yet on the tape. */
  readonly endings = new Map<string, Ending>()
  readonly stirred = Latch.makeUnsafe()
  readonly ended = Latch.makeUnsafe()
  failure: StoreError | undefined
  /** How often it has put something on the tape. */
  records = 0
  isNew = true
  /** The messages behind the one whose turn it is, as the inbox was last read. */
  depth = 0
  /** It ended because the inbox was empty. */
  isFinished = false
  fiber: Fiber.Fiber<void> | undefined
}

interface Options {
  readonly objection?: Objection | undefined
  /** In a cluster, sessions come and go. */
  readonly placement?: {
    /** No turn starts for a session that has moved. */
    readonly isHere: (id: TapeId) => boolean
    readonly wake: (id: TapeId) => Effect.Effect<void, StoreError>
  }
}

export const makeWorkers = Effect.fnUntraced(function* (shared: Shared, { objection, placement }: Options) {
  const { backstage, store, watchers } = shared
  // Workers stop before turns do, so that none mistakes a shutdown for a cancel. The turn's message then stays queued.
  const turnScope = yield* Scope.fork(yield* Effect.scope, "parallel")
  const workerScope = yield* Scope.fork(yield* Effect.scope, "parallel")
  // A turn has the router's services, and none of whoever woke its worker.
  const services = yield* captured
  const run = Effect.runForkWith(services)
  queueDepth.modifyUnsafe(0, services)
  const measure = (worker: Worker, depth: number) => {
    if (depth !== worker.depth) queueDepth.modifyUnsafe(depth - worker.depth, services)
    worker.depth = depth
  }
  const workers = new Map<string, Worker>()
  const lines = waitingLines()
  /** Work that an earlier process, or an earlier try, may have taken as far as its reply. */
  const inherited = new Set<string>()
  const nameOf = (id: TapeId, key: string) => JSON.stringify([tapeKey(id), key])
  /** Only the work at the head of the queue can have been started. */
  const inherit = (id: TapeId, { next, forked }: Queue) => {
    for (const work of [...(next?.work ?? []), ...forked]) inherited.add(nameOf(id, keyOf(work)))
  }
  let forks = 0

  /** Deciding on a message and starting a turn both go by the inbox, so they take turns. */
  const alone = <A, E, R>(id: TapeId, work: Effect.Effect<A, E, R>) =>
    Effect.scoped(Effect.andThen(lines.hold(tapeKey(id)), work))

  const vet = Effect.fnUntraced(function* (id: TapeId, work: Work) {
    if (objection === undefined) return
    const { envelope = {} } = work.kind === "message" ? work : (lastTurn(yield* readHeld(store, id))?.start ?? {})
    const message = objection(envelope)
    if (message !== undefined) return yield* new ConfigurationError({ message })
  })

  const start = (id: TapeId, worker: Worker, work: readonly [Work, ...Array<Message>]) => {
    const [first] = work
    const key = keyOf(first)
    const isForked = first.kind === "message" && first.isForked === true
    // This worker looks again when the turn ends, so only another session's has to be woken.
    const returning = Effect.flatMap(sendHome(store, isForked ? forkFor(id, first.id) : id), (home) =>
      home === undefined || isForked ? Effect.void : (placement?.wake(home) ?? Effect.sync(() => void wake(home)))
    )
    const turn = Fiber.runIn(
      run(Effect.tap(perform(shared, id, work, inherited.has(nameOf(id, key))), returning)),
      turnScope
    )
    worker.turns.set(key, turn)
    forks += Number(isForked)
    turn.addObserver((exit) => {
      forks -= Number(isForked)
      worker.turns.delete(key)
      const failure = Exit.findErrorOption(exit)
      if (failure._tag === "Some") {
        worker.failure = failure.value
        inherited.add(nameOf(id, key))
      } else {
        const ending = Exit.isSuccess(exit)
          ? exit.value
          : ({ status: Exit.hasDies(exit) ? "failed" : "cancelled" } as const)
        for (const each of work) worker.endings.set(keyOf(each), ending)
      }
      worker.stirred.openUnsafe()
    })
  }

  const record = Effect.fnUntraced(function* (id: TapeId, worker: Worker) {
    const endings = new Map(worker.endings)
    const settled = yield* Effect.scoped(Effect.flatMap(backstage.hold(id), (tape) => settle(tape, endings)))
    for (const key of endings.keys()) worker.endings.delete(key)
    worker.records++
    for (const { item, entry } of settled) {
      inherited.delete(nameOf(id, keyOf(item)))
      watchers.tell(id, {
        kind: "handled",
        key: item.id,
        status: entry.kind === "handled" ? entry.status : entry.kind === "dropped" ? "dropped" : "done"
      })
    }
  })

  /** Starts what can be started, and says what the worker is to do next. */
  const look = Effect.fnUntraced(function* (id: TapeId, worker: Worker) {
    worker.stirred.closeUnsafe()
    // Recording reads the inbox for itself.
    if (worker.endings.size > 0 && worker.turns.size === 0 && worker.failure === undefined) return record(id, worker)
    const queue = yield* Queue.read(store, id)
    measure(worker, queue.line.length - (queue.next?.work.length ?? 0))
    const isNew = (work: Work) => !worker.turns.has(keyOf(work)) && !worker.endings.has(keyOf(work))
    const { failure } = worker
    worker.failure = undefined
    if (failure !== undefined) return yield* failure
    if (placement !== undefined && worker.isNew) inherit(id, queue)
    worker.isNew = false
    // A cancel that another process has stored.
    for (const item of queue.dead.keys()) worker.turns.get(keyOf(item))?.interruptUnsafe()
    const isHere = placement?.isHere(id) ?? true
    for (const message of isHere ? queue.forked.filter(isNew) : []) {
      yield* vet(id, message)
      start(id, worker, [message])
    }

    const isOwnRunning = queue.items.some(
      (each) => worker.turns.has(keyOf(each)) && !(each.kind === "message" && each.isForked)
    )
    if (isOwnRunning) return worker.stirred.await
    if (worker.endings.size > 0 || (isHere && isUnsettled(queue))) return record(id, worker)
    const next = isHere ? queue.next : undefined
    const pause = next === undefined ? 0 : next.due - (yield* Clock.currentTimeMillis)
    if (pause > 0) return Effect.asVoid(Effect.timeoutOption(worker.stirred.await, pause))
    for (const each of next?.work ?? []) yield* vet(id, each)
    if (next !== undefined) start(id, worker, next.work)
    if (next !== undefined || worker.turns.size > 0 || worker.stirred.isOpen()) return worker.stirred.await
    workers.delete(tapeKey(id))
    worker.isFinished = isHere
    return undefined
  })

  /** Goes on until something is recorded, so that the tries of one turn count together. It says whether there is more. */
  const advance = Effect.fnUntraced(function* (id: TapeId, worker: Worker) {
    for (const { records } = worker; worker.records === records;) {
      const next = yield* alone(id, look(id, worker))
      if (next === undefined) return false
      yield* next
    }
    return true
  })

  const work = Effect.fnUntraced(function* (id: TapeId, worker: Worker) {
    // A worker outlasts its turns. The next would not know of them, and could neither stop them nor wait for them.
    const giveUp = Effect.suspend(() =>
      worker.turns.size > 0 ? Effect.as(worker.stirred.await, true) : Effect.succeed(false)
    )
    const advancing = advance(id, worker).pipe(
      Effect.retry({ ...RETRY, while: ({ kind }) => kind === "temporary" }),
      Effect.catchCause((cause) =>
        Effect.logError(`Session "${id.session}" has work that cannot be done now. It stays queued.`, cause).pipe(
          Effect.andThen(giveUp)
        )
      )
    )
    while (yield* advancing);
  })

  /** Has the session's inbox looked at. */
  const wake = (id: TapeId): Worker => {
    const key = tapeKey(id)
    const known = workers.get(key)
    if (known !== undefined) return (known.stirred.openUnsafe(), known)
    const worker = new Worker()
    workers.set(key, worker)
    worker.fiber = Fiber.runIn(run(Effect.andThen(Effect.yieldNow, work(id, worker))), workerScope)
    worker.fiber.addObserver(() => {
      if (workers.get(key) === worker) workers.delete(key)
      measure(worker, 0)
      worker.ended.openUnsafe()
    })
    return worker
  }

  return {
    alone,
    wake: (id: TapeId) => void wake(id),
    inherit,
    /** Wakes the session's worker, waits for it, and says whether it left nothing to do. */
    finish: (id: TapeId) =>
      Effect.suspend(() => {
        const worker = wake(id)
        return Effect.map(worker.ended.await, () => worker.isFinished)
      }),
    /** Stops the worker, and then its turns, which therefore stay queued. */
    dismiss: (id: TapeId) =>
      Effect.suspend(() => {
        const worker = workers.get(tapeKey(id))
        if (worker?.fiber === undefined) return Effect.void
        return Effect.andThen(
          Fiber.interrupt(worker.fiber),
          Effect.suspend(() => Fiber.interruptAll([...worker.turns.values()]))
        )
      }),
    load: () => workers.size + forks,
    isAwake: (id: TapeId) => workers.has(tapeKey(id)),
    idle: (id: TapeId) => Effect.suspend(() => workers.get(tapeKey(id))?.ended.await ?? Effect.void),
    allIdle: Effect.whileLoop({
      while: () => workers.size > 0,
      body: () => workers.values().next().value!.ended.await,
      step: () => {}
    }),
    stop: (id: TapeId, keys: ReadonlyArray<string>) =>
      Fiber.interruptAll(keys.flatMap((key) => workers.get(tapeKey(id))?.turns.get(key) ?? []))
  }
})
