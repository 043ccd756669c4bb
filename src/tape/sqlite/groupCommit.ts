/** One fiber writes. What arrives in the same tick of the event loop shares a transaction, and so a sync. */
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Queue from "effect/Queue"
import * as Scheduler from "effect/Scheduler"
import * as Semaphore from "effect/Semaphore"
import type { SqlError } from "effect/sql/SqlError"
import type { StoreError } from "../../core/Errors.ts"
import { storeClosed } from "../store/fileErrors.ts"
import type { Database, Query, Work } from "../sql/Database.ts"
import { transaction } from "./connect.ts"
import { isBusy, storeError, whenFree } from "./errors.ts"

interface Job {
  readonly synced: boolean
  /** Does the work, and gives what to do once it is committed. */
  readonly run: Effect.Effect<() => void, SqlError>
  readonly fail: (cause: Cause.Cause<StoreError>) => void
}

export const groupCommit = Effect.fnUntraced(function* (query: Query<SqlError>, filename: string) {
  const jobs = yield* Queue.unbounded<Job, Cause.Done>()
  const connection = yield* Semaphore.make(1)
  let syncing = true
  let closed = false

  const runTogether = Effect.fnUntraced(
    function* (batch: ReadonlyArray<Job>) {
      const synced = batch.some((job) => job.synced)
      if (synced !== syncing) {
        yield* query(synced ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL")
        syncing = synced
      }
      return yield* transaction(
        query,
        Effect.forEach(batch, (job) => job.run)
      )
    },
    (effect) => whenFree(connection.withPermit(effect))
  )

  const commit = (batch: ReadonlyArray<Job>): Effect.Effect<void> =>
    Effect.flatMap(Effect.exit(runTogether(batch)), (exit) => {
      if (Exit.isSuccess(exit)) return Effect.sync(() => exit.value.forEach((answer) => answer()))
      const busy = exit.cause.reasons.some((reason) => reason._tag === "Fail" && isBusy(reason.error))
      // One job may be the cause, such as an entry too large for the room left. Alone, the others can succeed.
      if (batch.length > 1 && !busy) return Effect.forEach(batch, (job) => commit([job]), { discard: true })
      const cause = Cause.map(exit.cause, (error) => storeError(filename, error))
      return Effect.sync(() => batch.forEach((job) => job.fail(cause)))
    })

  const writer = yield* Queue.takeAll(jobs).pipe(
    Effect.flatMap(commit),
    Effect.forever,
    Effect.ignore,
    // Other processes are locked out during a transaction, so nothing else may run in the middle of one.
    Effect.provideService(Scheduler.PreventSchedulerYield, true),
    Effect.forkScoped
  )
  yield* Effect.addFinalizer(() => {
    closed = true
    return Effect.andThen(Queue.end(jobs), Fiber.await(writer))
  })

  const submitUnsafe = <A>(durability: "synced" | "unsynced", work: Work<A>) => {
    const outcome = Deferred.makeUnsafe<A, StoreError>()
    const answer = (exit: Exit.Exit<A, StoreError>) => () => void Deferred.doneUnsafe(outcome, exit)
    const accepted = Queue.offerUnsafe(jobs, {
      synced: durability === "synced",
      run: Effect.matchEffect(
        Effect.suspend(() => work(query)),
        {
          onSuccess: (value) => Effect.succeed(answer(Exit.succeed(value))),
          onFailure: (error) =>
            error._tag === "StoreError" ? Effect.succeed(answer(Exit.fail(error))) : Effect.fail(error)
        }
      ),
      fail: (cause) => answer(Exit.failCause(cause))()
    })
    return accepted ? Deferred.await(outcome) : Effect.fail(storeClosed(filename))
  }

  const read: Database["read"] = <Row>(sql: string, ...params: Array<unknown>) =>
    Effect.suspend(() =>
      closed
        ? Effect.fail(storeClosed(filename))
        : Effect.mapError(whenFree(connection.withPermit(query<Row>(sql, ...params))), (error) =>
            storeError(filename, error)
          )
    )

  return { name: filename, read, submitUnsafe } satisfies Database
})
