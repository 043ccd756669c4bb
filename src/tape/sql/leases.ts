/**
 * Leases across processes. Whoever wants a tape files a claim, and claims are served by ticket. A claim is struck
 * out once its holder is dead or has stopped renewing it. Each grant raises the tape's fence, which appends check.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { StoreError } from "../../core/Errors.ts"
import { fateOf, inRealTime, newHolder } from "../store/holder.ts"
import { tapeKey } from "../store/storeRules.ts"
import type { TapeId } from "../TapeStore.ts"
import { allOrNothing, waitingLines } from "../store/waitingLines.ts"
import type { Database, Query } from "./Database.ts"
import { heldLeases, keepRenewing, leftToExpire } from "./heldLeases.ts"
import { findTape, onlyRow, tapeNumber } from "./tapeRow.ts"

const POLL_MILLIS = 15

interface ClaimRow {
  readonly ticket: number
  readonly holder: string
  readonly serial: number
  readonly expires: number
}

/** One call of `acquire`. `id` is its tape's, known once the claim is filed. */
interface Claim {
  readonly serial: number
  id?: number
}

export const makeLeases = Effect.fnUntraced(function* (database: Database, leaseMillis: number) {
  const self = yield* newHolder
  const clock = yield* inRealTime(Clock.clockWith(Effect.succeed))
  const lines = waitingLines()
  const open = new Set<Claim>()
  const { heldTape, hold } = heldLeases<number>()
  let serials = 0

  const expiry = () => clock.currentTimeMillisUnsafe() + leaseMillis
  const isLive = (row: ClaimRow) => row.expires > clock.currentTimeMillisUnsafe() && fateOf(row.holder, self) !== "dead"

  const claimsOn = <E>(query: Query<E>, id: number) =>
    query<ClaimRow>("SELECT ticket, holder, serial, expires FROM claims WHERE tape = ? ORDER BY ticket", id)

  /** The claims filed before this one, or nothing if it was struck out. */
  const ahead = (rows: ReadonlyArray<ClaimRow>, claim: Claim) => {
    const index = rows.findIndex((row) => row.holder === self && row.serial === claim.serial)
    return index === -1 ? undefined : rows.slice(0, index)
  }
  /** This store's own earlier claims are left-overs: its waiting line has already let them go. */
  const blocks = (row: ClaimRow) => row.holder !== self && isLive(row)

  const file = (query: Query<SqlError>, id: number, claim: Claim) =>
    query(
      `INSERT INTO claims (tape, ticket, holder, serial, expires)
       VALUES (?, (SELECT coalesce(max(ticket), 0) + 1 FROM claims WHERE tape = ?), ?, ?, ?)`,
      id,
      id,
      self,
      claim.serial,
      expiry()
    )

  /** Takes the lease, unless a live claim comes first. Only for the first in this store's line. */
  const tryGrant = Effect.fnUntraced(function* (query: Query<SqlError>, id: number, claim: Claim) {
    const before = ahead(yield* claimsOn(query, id), claim)
    if (before === undefined) {
      // This process stalled, and goes to the back. So do its later claims, which could otherwise block each other.
      yield* query("DELETE FROM claims WHERE tape = ? AND holder = ?", id, self)
      yield* file(query, id, claim)
      return undefined
    }
    if (before.some(blocks)) return undefined
    for (const row of before) yield* query("DELETE FROM claims WHERE tape = ? AND ticket = ?", id, row.ticket)
    const raise = "UPDATE tapes SET fence = fence + 1 WHERE id = ? RETURNING fence, length"
    return yield* onlyRow(query<{ fence: number; length: number }>(raise, id))
  })

  const awaitGrant = Effect.fnUntraced(function* (id: number, claim: Claim) {
    while (true) {
      while (ahead(yield* claimsOn(database.read, id), claim)?.some(blocks)) yield* Effect.sleep(POLL_MILLIS)
      const granted = yield* database.submitUnsafe("unsynced", (query) => tryGrant(query, id, claim))
      if (granted) return granted
    }
  }, inRealTime)

  const withdraw = (claim: Claim) =>
    database.submitUnsafe("unsynced", (query) =>
      query("DELETE FROM claims WHERE tape = ? AND holder = ? AND serial = ?", claim.id ?? null, self, claim.serial)
    )

  /** Joins this store's line and the database's in one step, so that the two agree on the order. */
  const arrive = (tape: TapeId) => {
    const claim: Claim = { serial: ++serials }
    const place = lines.joinUnsafe(tapeKey(tape))
    open.add(claim)
    const filed = database.submitUnsafe(
      "unsynced",
      Effect.fnUntraced(function* (query) {
        const id = (claim.id = yield* tapeNumber(query, tape))
        yield* file(query, id, claim)
        return { id, granted: place.first ? yield* tryGrant(query, id, claim) : undefined }
      })
    )
    const leave = Effect.suspend(() => {
      open.delete(claim)
      return withdraw(claim)
    }).pipe(Effect.catch(leftToExpire(tape)), Effect.ensuring(place.leave))
    return { claim, filed, reached: place.reached, leave }
  }

  const acquire = Effect.fnUntraced(function* (tape: TapeId) {
    const arrival = Effect.sync(() => arrive(tape))
    const { claim, filed, reached } = yield* Effect.acquireRelease(arrival, ({ leave }) => leave)
    const { id, granted } = yield* filed
    const { fence, length } = granted ?? (yield* Effect.andThen(reached, awaitGrant(id, claim)))
    yield* hold(tape, id, fence)
    return { tape, fence, length }
  }, allOrNothing)

  const renew: Effect.Effect<void, StoreError> = Effect.suspend(() => {
    if (open.size === 0) return Effect.void
    const update = "UPDATE claims SET expires = ? WHERE tape = ? AND holder = ? AND serial = ?"
    return database.submitUnsafe("unsynced", (query) =>
      Effect.forEach([...open], ({ id, serial }) => query(update, expiry(), id ?? null, self, serial), {
        discard: true
      })
    )
  })
  yield* keepRenewing(renew, leaseMillis)

  /** Removes the claims of processes that have died, on any tape. */
  const strikeOutDead = Effect.fnUntraced(function* (query: Query<SqlError>) {
    for (const row of yield* query<ClaimRow & { tape: number }>("SELECT * FROM claims"))
      if (!isLive(row)) yield* query("DELETE FROM claims WHERE tape = ? AND ticket = ?", row.tape, row.ticket)
  })

  const isHeld = Effect.fnUntraced(function* (tape: TapeId) {
    const row = yield* findTape(database.read, tape)
    return row !== undefined && (yield* claimsOn(database.read, row.id)).some(isLive)
  })

  return { acquire, isHeld, heldTape, strikeOutDead }
})
