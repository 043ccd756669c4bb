/** The index behind `TapeStore.timers`. The database keeps it, and the same queries work without it, if more slowly. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import { DUE } from "../store/storeRules.ts"

// A key is stored as JSON, so it starts with a quote.
const HEAD = "substr(key, 1, 5)"
const TIME = "substr(key, 6, 15)"
const IS_TIMER = `consumed IS NULL AND ${HEAD} = '"${DUE}'`
export const IS_WORK = `consumed IS NULL AND ${HEAD} <> '"${DUE}'`

/** The statements that add the index to a store which lacks it. Each is atomic, and `timers` is made last. */
export const timerIndexes = (prefix: string) => [
  `CREATE INDEX IF NOT EXISTS ${prefix}work ON ${prefix}inbox (tape) WHERE ${IS_WORK}`,
  `CREATE INDEX IF NOT EXISTS ${prefix}timers ON ${prefix}inbox (${TIME}) WHERE ${IS_TIMER}`
]

export const withoutTimerIndex = ({ message }: StoreError) =>
  Effect.logWarning(`The index of timers could not be built, so finding the next one reads every inbox. ${message}`)

/** The statement that selects the timers on one side of a time. Its parameters are that time and a namespace, twice. */
export const timersWhere = (prefix: string, side: "<=" | ">") => `SELECT namespace, session, key
  FROM ${prefix}inbox CROSS JOIN ${prefix}tapes WHERE ${prefix}tapes.id = tape AND ${IS_TIMER} AND ${TIME} ${side} ?
  AND (CAST(? AS TEXT) = '' OR namespace = ?) ORDER BY ${TIME} ${side === ">" ? "LIMIT 1" : ""}`
