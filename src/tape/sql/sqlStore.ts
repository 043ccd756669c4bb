/** The store contract on a database that runs its writes one at a time. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { purge } from "../sqlite/purge.ts"
import * as Rules from "../store/storeRules.ts"
import { type Lease, type Receipt, type StoredEntry, type TapeId, TapeStore } from "../TapeStore.ts"
import { type Database, nameColumns, type Query, type WordIndex, type Work } from "./Database.ts"
import { makeLeases } from "./leases.ts"
import { entriesIn, listings } from "./reads.ts"
import { entryId, findTape, onlyRow, tapeNumber } from "./tapeRow.ts"

const inboxRow = (query: Query<SqlError>, id: number, key: string) =>
  query<{ consumed: number | null }>("SELECT consumed FROM inbox WHERE tape = ? AND key = ?", id, JSON.stringify(key))

const checkWithin = (query: Query<SqlError>, { tape, fence }: Lease) =>
  Effect.flatMap(
    query("SELECT 1 FROM tapes WHERE namespace = ? AND session = ? AND fence = ?", ...nameColumns(tape), fence),
    (rows) => (rows.length > 0 ? Effect.void : Effect.fail(Rules.leaseLost(tape)))
  )

const appendWork = (
  id: number,
  { tape, fence, within }: Lease,
  entries: ReadonlyArray<StoredEntry>,
  bodies: ReadonlyArray<string>,
  consume: ReadonlyArray<string>
): Work<void> =>
  Effect.fnUntraced(function* (query) {
    const select = "SELECT fence, length, anchor FROM tapes WHERE id = ?"
    const row = yield* onlyRow(query<{ fence: number; length: number; anchor: number }>(select, id))
    if (row.fence !== fence) return yield* Rules.leaseLost(tape)
    if (within) yield* checkWithin(query, within)
    const conflict = Rules.misplaced(tape, row.length, entries)
    if (conflict) return yield* conflict
    for (const key of consume) {
      const [item] = yield* inboxRow(query, id, key)
      if (item?.consumed !== null) return yield* Rules.notQueued(tape, key)
    }
    for (const key of consume) {
      const update = "UPDATE inbox SET consumed = ?, data = NULL WHERE tape = ? AND key = ?"
      yield* query(update, row.length, id, JSON.stringify(key))
    }
    for (const [index, body] of bodies.entries()) {
      yield* query("INSERT INTO entries (id, body) VALUES (?, ?)", entryId(id, row.length + index), body)
    }
    const anchor = entries.reduce((start, entry) => Rules.anchorStart(entry) ?? start, row.anchor)
    const update = "UPDATE tapes SET length = ?, anchor = ?, updated = ? WHERE id = ?"
    yield* query(update, row.length + entries.length, anchor, entries.at(-1)?.at ?? 0, id)
  })

const enqueueWork = (tape: TapeId, key: string, data: string): Work<Receipt> =>
  Effect.fnUntraced(function* (query): Effect.fn.Return<Receipt, SqlError> {
    const id = yield* tapeNumber(query, tape)
    const [item] = yield* inboxRow(query, id, key)
    if (item) return item.consumed === null ? { status: "queued" } : { status: "consumed", position: item.consumed }
    yield* query("INSERT INTO inbox (tape, key, data) VALUES (?, ?, ?)", id, JSON.stringify(key), data)
    return { status: "accepted" }
  })

const removeWork = (id: number, { tape, fence, within }: Lease, index: WordIndex | undefined): Work<void> =>
  Effect.fnUntraced(function* (query) {
    if (within) yield* checkWithin(query, within)
    const empty = "UPDATE tapes SET length = 0, anchor = 0, updated = 0 WHERE id = ? AND fence = ? RETURNING id"
    if ((yield* query(empty, id, fence)).length === 0) return yield* Rules.leaseLost(tape)
    yield* query("DELETE FROM entries WHERE id >= ? AND id < ?", entryId(id, 0), entryId(id + 1, 0))
    yield* query("DELETE FROM inbox WHERE tape = ?", id)
    if (index) yield* index.forget(id)(query)
  })

export const makeSqlStore = Effect.fnUntraced(function* (database: Database, leaseMillis: number, index?: WordIndex) {
  const leases = yield* makeLeases(database, leaseMillis)

  /** Not interruptible, so that no write is still on its way when its caller has moved on. */
  const commit = <A>(work: Work<A>) =>
    Effect.uninterruptible(Effect.suspend(() => database.submitUnsafe("synced", work)))

  return TapeStore.of({
    acquire: leases.acquire,

    isHeld: leases.isHeld,

    checksWithin: true,

    append: Effect.fnUntraced(function* (lease, entries, consume = []) {
      const id = leases.heldTape(lease)
      if (id === undefined) return yield* Rules.leaseLost(lease.tape)
      const bodies = yield* Rules.encodeEntries(lease.tape, entries)
      yield* commit(appendWork(id, lease, entries, bodies, consume))
    }),

    remove: Effect.fnUntraced(function* (lease) {
      const id = leases.heldTape(lease)
      if (id === undefined) return yield* Rules.leaseLost(lease.tape)
      yield* commit(removeWork(id, lease, index))
    }),

    purge: purge(database, leases.strikeOutDead),

    search: index?.search,

    read: Effect.fnUntraced(function* (tape, { from, limit } = {}) {
      const row = yield* findTape(database.read, tape)
      if (row === undefined) return []
      const { start, end } = Rules.range(row.length, from === "anchor" ? row.anchor : from, limit)
      if (start === end) return []
      const select = "SELECT body FROM entries WHERE id >= ? AND id < ? ORDER BY id"
      const rows = yield* database.read<{ body: string }>(select, entryId(row.id, start), entryId(row.id, end))
      return yield* entriesIn(database.name, tape, { start, end }, rows)
    }),

    enqueue: (tape, item) =>
      Effect.flatMap(Rules.encodeData(tape, item), (json) => commit(enqueueWork(tape, item.key, json))),

    ...listings(database, { prefix: "", is: (column) => `${column} = ?` })
  })
})
