import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import type { SqlError } from "effect/sql/SqlError"
import { describe, StoreError } from "../../core/Errors.ts"
import { diskFull } from "../store/fileErrors.ts"
import { inRealTime } from "../store/holder.ts"
import { notOurs } from "../store/storeRules.ts"

const BUSY_SECONDS = 15

/** SQLite's primary result codes. */
const Code = { busy: 5, corrupt: 11, full: 13, protocol: 15, notADatabase: 26 }
/** The extended code for a write-ahead log's index that cannot grow. */
const SHARED_MEMORY_SIZE = 4874

const extendedCode = ({ reason: { cause } }: SqlError) =>
  Predicate.hasProperty(cause, "errcode") && Predicate.isNumber(cause.errcode) ? cause.errcode : 0
const code = (error: SqlError) => extendedCode(error) & 0xff

export const isBusy = (error: SqlError) => code(error) === Code.busy || code(error) === Code.protocol

const patience = Schedule.spaced("2 millis").pipe(Schedule.jittered, Schedule.upTo({ duration: BUSY_SECONDS * 1000 }))

/** SQLite's own wait would block the event loop, so it is switched off, and this one sleeps instead. */
export const whenFree = <A>(effect: Effect.Effect<A, SqlError>) =>
  Effect.catchIf(effect, isBusy, () => inRealTime(Effect.retry(effect, { while: isBusy, schedule: patience })))

export const storeError = (filename: string, error: SqlError) => {
  const { cause } = error.reason
  if (isBusy(error)) {
    const message = `Another process has kept ${filename} locked for ${BUSY_SECONDS} seconds. End it, or try again.`
    return new StoreError({ reason: "locked", message, cause })
  }
  if (code(error) === Code.full || extendedCode(error) === SHARED_MEMORY_SIZE) return diskFull(filename, cause)
  if (code(error) === Code.notADatabase) return notOurs(filename)
  if (code(error) === Code.corrupt) {
    const message = `${filename} is damaged (${describe(cause)}). Restore a backup.`
    return new StoreError({ reason: "corrupt", message, cause })
  }
  return new StoreError({ reason: "io", message: `Cannot use ${filename}: ${describe(cause)}`, cause })
}
