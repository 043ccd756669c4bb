/** The reading that SQLite and PostgreSQL do alike. */
import * as Effect from "effect/Effect"
import { StoreError } from "../../core/Errors.ts"
import { parseJson } from "../../core/data/json.ts"
import * as Rules from "../store/storeRules.ts"
import type { InboxItem, StoredEntry, TapeId, TapeStore, TapeSummary } from "../TapeStore.ts"
import { type Database, nameColumns } from "./Database.ts"
import { IS_WORK, timersWhere } from "./timerIndex.ts"

/** Where the two differ. */
export interface Dialect {
  /** What the names of the tables start with. */
  readonly prefix: string
  /** The condition that this column equals the next parameter, in a form that the index serves. */
  readonly is: (column: "namespace" | "session") => string
}

type Bodies = ReadonlyArray<{ readonly body: string | null }>

const corrupt = (name: string, what: string) =>
  new StoreError({ reason: "corrupt", message: `${name}: ${what} is missing or damaged. Restore a backup.` })

/** The entries `[start, end)` of a tape, from the rows that must hold them. */
export const entriesIn = (
  name: string,
  tape: TapeId,
  { start, end }: { readonly start: number; readonly end: number },
  rows: Bodies
): Effect.Effect<Array<StoredEntry>, StoreError> => {
  const entries: Array<StoredEntry> = []
  for (let position = start; position < end; position++) {
    const entry = parseJson(rows[position - start]?.body ?? "")
    if (!Rules.isStoredEntry(entry) || entry.position !== position) {
      return Effect.fail(corrupt(name, `entry ${position} of ${Rules.tapeName(tape)}`))
    }
    entries.push(entry)
  }
  return Effect.succeed(entries)
}

/** The entries in these rows, for a search's index. */
export const entriesToIndex = (name: string, rows: Bodies): Effect.Effect<Array<StoredEntry>, StoreError> => {
  const entries = rows.map(({ body }) => parseJson(body ?? ""))
  if (entries.every(Rules.isStoredEntry)) return Effect.succeed(entries)
  const message = `${name}: an entry is damaged, so it cannot be searched. Verify its sessions, or restore a backup.`
  return Effect.fail(new StoreError({ reason: "corrupt", message }))
}

/** What a statement selects of a tape to list it. */
export interface SummaryRow {
  readonly session: string
  readonly length: number
  readonly updated: number
}

export const summariesIn = (name: string, rows: ReadonlyArray<SummaryRow>) =>
  Effect.try({
    try: () =>
      rows.map((row): TapeSummary => ({
        session: JSON.parse(row.session),
        length: row.length,
        updatedAt: row.updated
      })),
    catch: () => corrupt(name, "a session's name")
  })

/** A store that cannot be changed, because it is read-only or full, say, still opens. */
export const withoutAskIndex = ({ message }: StoreError) =>
  Effect.as(
    Effect.logWarning(`The index of approvals could not be built, so listing them reads every session. ${message}`),
    undefined
  )

export const listings = (
  { name, read }: Pick<Database, "name" | "read">,
  { prefix, is }: Dialect
): Pick<TapeStore["Service"], "inbox" | "inboxes" | "list" | "timers"> => {
  const [tapes, inbox] = [`${prefix}tapes`, `${prefix}inbox`]
  const queued = (test: string) => `SELECT key, data FROM ${inbox}
    WHERE tape = (SELECT id FROM ${tapes} WHERE ${is("namespace")} AND ${is("session")}) AND consumed IS NULL
    AND substr(key, 1, length(CAST(? AS TEXT))) ${test} ? ORDER BY id`
  const withQueued = (test: string) =>
    `SELECT namespace, session FROM ${tapes} WHERE id IN (SELECT tape FROM ${inbox} WHERE ${test})`
  const withEntries = `SELECT session, length, updated FROM ${tapes} WHERE ${is("namespace")} AND length > 0`
  const idIn = (row: TapeId): TapeId => ({ namespace: JSON.parse(row.namespace), session: JSON.parse(row.session) })
  const parsing = <A>(parse: () => A) => Effect.try({ try: parse, catch: () => corrupt(name, "a session's name") })

  return {
    inbox: Effect.fnUntraced(function* (tape, wanted = { only: "" }) {
      const [test, text] = "only" in wanted ? ["=", wanted.only] : ["<>", wanted.except]
      // A key is stored as JSON, so its start has no closing quote.
      const start = JSON.stringify(text).slice(0, -1)
      const rows = yield* read<{ key: string; data: string }>(queued(test), ...nameColumns(tape), start, start)
      return yield* Effect.try({
        try: () => rows.map(({ key, data }): InboxItem => ({ key: JSON.parse(key), data: JSON.parse(data) })),
        catch: () => corrupt(name, `an inbox item of ${Rules.tapeName(tape)}`)
      })
    }),

    inboxes: Effect.fnUntraced(function* (wanted, withoutTimers) {
      const rows = yield* read<TapeId>(withQueued(withoutTimers ? IS_WORK : "consumed IS NULL"))
      return (yield* parsing(() => rows.map(idIn))).filter(({ namespace }) => namespace === (wanted ?? namespace))
    }),

    timers: Effect.fnUntraced(function* (until, namespace) {
      const wanted = namespace === undefined ? "" : JSON.stringify(namespace)
      const rows = yield* Effect.forEach(["<=", ">"] as const, (side) =>
        read<TapeId & { key: string }>(timersWhere(prefix, side), Rules.dueText(until), wanted, wanted)
      )
      return yield* parsing(() => rows.flat().map((row) => ({ tape: idIn(row), key: JSON.parse(row.key) })))
    }),

    list: Effect.fnUntraced(function* (namespace) {
      const rows = yield* read<SummaryRow>(withEntries, JSON.stringify(namespace))
      return (yield* summariesIn(name, rows)).sort(Rules.newestFirst)
    })
  }
}
