/** The store contract on PostgreSQL, at one statement for each operation. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import { StoreError } from "../../core/Errors.ts"
import { nameColumns } from "../sql/Database.ts"
import { entriesIn, listings } from "../sql/reads.ts"
import { onlyRow } from "../sql/tapeRow.ts"
import { timerIndexes, withoutTimerIndex } from "../sql/timerIndex.ts"
import * as Rules from "../store/storeRules.ts"
import { type Lease, type TapeId, TapeStore } from "../TapeStore.ts"
import { askIndex } from "./askIndex.ts"
import type { Server } from "./connect.ts"
import { makeLeases } from "./leases.ts"
import { dialect, LOCK, prepare } from "./schema.ts"
import { makeStatements } from "./statements.ts"
import { wordSearch } from "./wordIndex.ts"

/** The lock makes a second process wait, and then find that the indexes are there. */
const addTimerIndexes = `DO $add$ BEGIN
  PERFORM pg_advisory_xact_lock(${LOCK}, hashtext(current_schema()));
  ${timerIndexes(dialect.prefix).join("; ")};
END $add$`

/** The timeouts of the Postgres store. Each must be from 100 milliseconds to one day. */
export interface Timeouts {
  /**
   * How long this process may be dead or stalled before a waiting process takes its leases. The default is 4 seconds.
   */
  readonly leaseTimeout?: Duration.Input | undefined
  /** How long an operation is retried while the database is away. The default is 30 seconds. */
  readonly retryFor?: Duration.Input | undefined
}

/** A server that was never reached is more often a wrong address than a restart. */
const OPENING_MILLIS = 3000

/** What a row needs beside its text. */
const ROW_OVERHEAD = 1024

const LONGEST_TAPE = 2 ** 31 - 1

/** The length and the entries come from one snapshot, so a removal in between cannot look like damage. */
const READ = `
  SELECT start, stop AS "end", body FROM capstan_tapes
  CROSS JOIN LATERAL (SELECT least(coalesce(?::integer, anchor), length) AS start) AS first
  CROSS JOIN LATERAL (SELECT start + least(?::integer, length - start) AS stop) AS last
  LEFT JOIN LATERAL (
    SELECT position, body FROM capstan_entries WHERE tape = id AND position >= start AND position < stop ORDER BY position
  ) AS entries ON true
  WHERE ${dialect.is("namespace")} AND ${dialect.is("session")} ORDER BY position`

/**
 * The fence that a write gives its procedure: an expression and its parameters. The lease that it is `within` stays
 * locked until the commit, and if that has passed on, the fence is one that no tape has.
 */
const fenceOf = ({ fence, within }: Lease): readonly [string, ...Array<unknown>] =>
  within === undefined
    ? ["?", fence]
    : [
        "CASE WHEN (capstan_locked_tape(?, ?)).fence = ? THEN ?::integer ELSE -1 END",
        ...nameColumns(within.tape),
        within.fence,
        fence
      ]

interface Appended {
  readonly outcome: "written" | "lease-lost" | "misplaced" | "not-queued"
  readonly tape_length: number
  readonly unqueued: string
}

export const makePostgresStore = Effect.fnUntraced(function* <E = never>(
  server: Server,
  { leaseTimeout = "4 seconds", retryFor = "30 seconds" }: Timeouts,
  beforeInstall: Effect.Effect<void, E> = Effect.void
) {
  const { name, rowBytes } = server
  const leaseMillis = yield* Rules.millisOf("The Postgres store's leaseTimeout", leaseTimeout)
  const retryMillis = yield* Rules.millisOf("The Postgres store's retryFor", retryFor)
  const retriedFor = yield* makeStatements(server)
  yield* prepare(retriedFor(Math.min(retryMillis, OPENING_MILLIS)), name, beforeInstall)
  const query = retriedFor(retryMillis)
  const indexes = yield* Rules.BuildsIndexes
  if (indexes && (yield* query("SELECT 1 AS found WHERE to_regclass('capstan_timers') IS NOT NULL")).length === 0)
    yield* Effect.catch(query(addTimerIndexes), withoutTimerIndex)
  const asking = indexes ? yield* askIndex(query, name) : undefined
  const leases = yield* makeLeases(query, retriedFor(Math.min(retryMillis, leaseMillis)), leaseMillis)

  /** Not interruptible, so that no write is still on its way when its caller has moved on. */
  const commit = <Row>(sql: string, ...params: Array<unknown>) =>
    Effect.uninterruptible(onlyRow(query<Row>(sql, ...params)))

  /** The server would take a longer row, and the client could then never read it. */
  const mustFit = (tape: TapeId, rows: ReadonlyArray<string>) => {
    const long = rows.find((row) => Buffer.byteLength(row) + ROW_OVERHEAD > rowBytes)
    if (long === undefined) return Effect.void
    const message =
      `A value of ${Buffer.byteLength(long)} bytes for ${Rules.tapeName(tape)} is too long to be read back, so ` +
      `nothing was written. The Postgres client's maxMessageSize is ${rowBytes}.`
    return Effect.fail(new StoreError({ reason: "io", message }))
  }

  return TapeStore.of({
    acquire: leases.acquire,

    isHeld: leases.isHeld,

    checksWithin: true,

    append: Effect.fnUntraced(function* (lease, entries, consume = []) {
      const { tape } = lease
      const id = leases.heldTape(lease)
      if (id === undefined) return yield* Rules.leaseLost(tape)
      const bodies = yield* Rules.encodeEntries(tape, entries)
      yield* mustFit(tape, bodies)
      const from = Rules.misplaced(tape, entries[0].position, entries) ? null : entries[0].position
      const anchor = entries.reduce<number | null>((start, entry) => Rules.anchorStart(entry) ?? start, null)
      const keys = consume.map((key) => JSON.stringify(key))
      const [fence, ...fenceParams] = fenceOf(lease)
      const params = [id, ...fenceParams, randomUUID(), from, bodies.join("\n"), anchor, entries.at(-1)?.at, keys]
      const row = yield* commit<Appended>(`CALL capstan_append(?, ${fence}, ?, ?, ?, ?, ?, ?)`, ...params)
      if (row.outcome === "written") return
      if (row.outcome === "lease-lost") return yield* Rules.leaseLost(tape)
      return yield* Rules.misplaced(tape, row.tape_length, entries) ?? Rules.notQueued(tape, JSON.parse(row.unqueued))
    }),

    remove: Effect.fnUntraced(function* (lease) {
      const id = leases.heldTape(lease)
      if (id === undefined) return yield* Rules.leaseLost(lease.tape)
      const [fence, ...fenceParams] = fenceOf(lease)
      const row = yield* commit<{ removed: boolean }>(
        `CALL capstan_remove(?, ${fence}, ?)`,
        id,
        ...fenceParams,
        randomUUID()
      )
      if (!row.removed) return yield* Rules.leaseLost(lease.tape)
    }),

    enqueue: Effect.fnUntraced(function* (tape, item) {
      const [key, data] = [JSON.stringify(item.key), yield* Rules.encodeData(tape, item)]
      yield* mustFit(tape, [key + data])
      const { accepted, consumed_at: position } = yield* commit<{ accepted: boolean; consumed_at: number | null }>(
        "CALL capstan_enqueue(?, ?, ?, ?, ?)",
        ...nameColumns(tape),
        randomUUID(),
        key,
        data
      )
      if (accepted) return { status: "accepted" }
      return position === null ? { status: "queued" } : { status: "consumed", position }
    }),

    read: Effect.fnUntraced(function* (tape, { from, limit } = {}) {
      const { start, end } = Rules.range(LONGEST_TAPE, from === "anchor" ? 0 : from, limit)
      const params = [from === "anchor" ? null : start, end - start, ...nameColumns(tape)]
      const rows = yield* query<{ start: number; end: number; body: string | null }>(READ, ...params)
      return rows[0] === undefined ? [] : yield* entriesIn(name, tape, rows[0], rows)
    }),

    search: wordSearch(query, name),

    asking,

    ...listings({ name, read: query }, dialect)
  })
})
