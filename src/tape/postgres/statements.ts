/** Each statement stands alone, and is harmless to repeat. So after any loss of the connection, it is sent again. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { SqlError } from "effect/sql/SqlError"
import { describe, hasCode, StoreError } from "../../core/Errors.ts"
import { diskFull, storeClosed } from "../store/fileErrors.ts"
import { inRealTime } from "../store/holder.ts"
import type { Query } from "../sql/Database.ts"
import type { Server } from "./connect.ts"

/** The server is stopping, has crashed, is starting, or has no room for a connection. */
const UNAVAILABLE_CODES = ["57P01", "57P02", "57P03", "53300"]
/** A serialization failure, a deadlock or a lock timeout, as the server's settings may bring about. */
const CONTENDED = ["40001", "40P01", "55P03"]

/** However soon retries are to end, one answer may take this long. */
const SHORTEST_WAIT = 5000

const pauses = Schedule.min([Schedule.exponential("10 millis"), Schedule.spaced("200 millis")]).pipe(Schedule.jittered)

const unavailable = (name: string, why: string, cause?: unknown) =>
  new StoreError({ reason: "unavailable", message: `Cannot reach ${name}: ${why}.`, cause })

/** A refused connection to a name with several addresses has a code, and no message. */
const reasonOf = (cause: unknown) => (hasCode(cause, "ECONNREFUSED") ? "the connection was refused" : describe(cause))

const storeError = (name: string, { reason: { _tag, cause } }: SqlError) => {
  if (_tag === "ConnectionError" || hasCode(cause, ...UNAVAILABLE_CODES))
    return unavailable(name, reasonOf(cause), cause)
  if (hasCode(cause, "53100")) return diskFull(name, cause)
  const reason = hasCode(cause, ...CONTENDED) ? "locked" : "io"
  return new StoreError({ reason, message: `Cannot use ${name}: ${describe(cause)}.`, cause })
}

const isTemporary = ({ reason }: StoreError) => reason === "unavailable" || reason === "locked"

const numbered = (sql: string, count = 0) => sql.replaceAll("?", () => `$${++count}`)

/** Gives, until the scope closes, the way to run statements that are retried for so many milliseconds. */
export const makeStatements = Effect.fnUntraced(function* ({ client, name }: Server) {
  let isClosed = false
  let isReached = false
  yield* Effect.addFinalizer(() => Effect.sync(() => (isClosed = true)))

  const warnOnce = ({ reason, message }: StoreError) => {
    if (reason !== "unavailable" || !isReached) return Effect.void
    isReached = false
    return Effect.logWarning(`${message} Trying again.`)
  }

  return (millis: number): Query<StoreError> => {
    const schedule = Schedule.upTo(pauses, { duration: millis })
    const duration = Math.max(millis, SHORTEST_WAIT)
    const orElse = () => Effect.fail(unavailable(name, `no answer came in ${duration / 1000} seconds`))

    return <Row>(sql: string, ...params: Array<unknown>) =>
      Effect.suspend(() =>
        isClosed
          ? Effect.fail(storeClosed(name))
          : Effect.mapBoth(client.unsafe<Row & object>(numbered(sql), params).withoutTransform, {
              onFailure: (error) => storeError(name, error),
              onSuccess: (rows) => ((isReached = true), rows)
            })
      ).pipe(
        Effect.timeoutOrElse({ duration, orElse }),
        Effect.tapError(warnOnce),
        Effect.retry({ while: isTemporary, schedule }),
        // In a caller's transaction, a commit could be undone, and its locks would be held.
        Effect.updateContext((context: Context.Context<never>) => Context.omit(client.transactionService)(context)),
        Effect.withTracerEnabled(false),
        inRealTime
      )
  }
})
