/** The parts of the store contract that do not depend on where tapes are kept. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { ConfigurationError, describe, StoreError } from "../../core/Errors.ts"
import {
  FORMAT_VERSION,
  type InboxItem,
  type StoredEntry,
  type TapeId,
  type TapeStore,
  type TapeSummary
} from "../TapeStore.ts"

/**
 * Middleware that changes what is stored sets `search: undefined`. The other optional members that it copies from the
 * inner store would see the changed names and entries too, so they are not used either.
 */
export const optionalMembers = (
  store: TapeStore["Service"]
): Pick<TapeStore["Service"], "asking" | "checksWithin" | "isHeld" | "timers"> =>
  "search" in store && store.search === undefined ? {} : store

/** Whether a store adds the indexes that it lacks as it opens. It works without them, and then opening writes nothing. */
export const BuildsIndexes = Context.Reference<boolean>("effect-capstan/BuildsIndexes", { defaultValue: () => true })

/** The start of the key of an inbox item that has a due time. */
export const DUE = "due:"

const DIGITS = 15

/** A time as a timer's key has it, so that the order of the text is that of the times. */
export const dueText = (time: number) => String(Math.min(time, 10 ** DIGITS - 1)).padStart(DIGITS, "0")

export const dueOf = (key: string) => Number(key.slice(DUE.length, DUE.length + DIGITS))

/** A distinct string for each tape. */
export const tapeKey = (tape: TapeId) => `${tape.namespace.length}:${tape.namespace}${tape.session}`

const quote = (text: string) => JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text)

/** Names a tape in a message. */
export const tapeName = (tape: TapeId) => `session ${quote(tape.session)} in namespace ${quote(tape.namespace)}`

export const leaseLost = (tape: TapeId) =>
  new StoreError({
    reason: "lease-lost",
    message: `The lease on ${tapeName(tape)} was released or has passed to another writer. Nothing was written.`
  })

export const notQueued = (tape: TapeId, key: string) =>
  new StoreError({
    reason: "conflict",
    message: `The inbox of ${tapeName(tape)} has no queued item ${quote(key)}. Nothing was written.`
  })

export const newerFormat = (where: string, version: number) =>
  new StoreError({
    reason: "format",
    message: `${where} is in tape format ${version}, and this release reads format ${FORMAT_VERSION}. Upgrade effect-capstan to open it.`
  })

export const notOurs = (where: string) =>
  new StoreError({
    reason: "format",
    message: `${where} is not a Capstan tape store, and was left as it is. Choose another path.`
  })

const [SHORTEST_TIMEOUT, LONGEST_TIMEOUT] = [100, 86_400_000]

/** A store's timeout, in whole milliseconds. */
export const millisOf = (option: string, timeout: Duration.Input): Effect.Effect<number, ConfigurationError> => {
  const millis = Math.round(Duration.toMillis(timeout))
  if (millis >= SHORTEST_TIMEOUT && millis <= LONGEST_TIMEOUT) return Effect.succeed(millis)
  const message = `${option} must be from 100 milliseconds to one day, not ${millis} milliseconds.`
  return Effect.fail(new ConfigurationError({ message }))
}

/** The refusal for entries that do not continue a tape of this length, if they do not. */
export const misplaced = (tape: TapeId, length: number, entries: ReadonlyArray<StoredEntry>) => {
  const index = entries.findIndex((entry, index) => entry.position !== length + index)
  if (index === -1) return undefined
  return new StoreError({
    reason: "conflict",
    message: `The next position of ${tapeName(tape)} is ${length + index}, not ${entries[index]?.position}. Nothing was written.`
  })
}

/** Where a read from this entry starts, if it is an anchor. */
export const anchorStart = ({ kind, position, keepFrom }: StoredEntry) => {
  if (kind !== "anchor") return undefined
  return keepFrom !== undefined && Number.isInteger(keepFrom) ? Math.max(0, Math.min(keepFrom, position)) : position
}

/** The positions `[start, end)` that a read asks for, within a tape of this length. */
export const range = (length: number, from = 0, limit = Infinity) => {
  const whole = (count: number) => (count > 0 ? Math.floor(count) : 0)
  const start = Math.min(whole(from), length)
  return { start, end: Math.min(start + whole(limit), length) }
}

/** The order of a listing. */
export const newestFirst = (a: TapeSummary, b: TapeSummary) =>
  b.updatedAt - a.updatedAt || (a.session < b.session ? -1 : 1)

/** Whether parsed JSON has the fields of an entry. */
export const isStoredEntry = (value: unknown): value is StoredEntry =>
  Predicate.isObject(value) &&
  Number.isInteger(value.position) &&
  Number.isFinite(value.at) &&
  Predicate.isString(value.kind)

/** JSON text is well-formed Unicode with no NUL, whatever the strings hold. */
const encode = <A>(tape: TapeId, toJson: () => A) =>
  Effect.try({
    try: toJson,
    catch: (cause) =>
      new StoreError({
        reason: "io",
        message: `A value for ${tapeName(tape)} is not JSON, so nothing was written: ${describe(cause)}`,
        cause
      })
  })

/** The JSON text of each entry. One that would read back as damage is refused. */
export const encodeEntries = (tape: TapeId, entries: ReadonlyArray<StoredEntry>) =>
  encode(tape, () =>
    entries.map((entry) => {
      if (!isStoredEntry(entry)) throw new TypeError("an entry needs a finite `at` and a text `kind`")
      return JSON.stringify(entry)
    })
  )

/** The JSON text of an inbox item's data. */
export const encodeData = (tape: TapeId, { data }: InboxItem) =>
  encode(tape, () => {
    const json: string | undefined = JSON.stringify(data)
    if (json === undefined) throw new TypeError("an inbox item needs `data`")
    return json
  })
