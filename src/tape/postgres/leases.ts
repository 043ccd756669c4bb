/**
 * Leases across machines. Whoever wants a tape files a claim, and claims are served by ticket. One that was not renewed
 * in time, by the server's clock, is struck out. Each grant raises the tape's fence, which appends check.
 */
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import type { StoreError } from "../../core/Errors.ts"
import { inRealTime } from "../store/holder.ts"
import { nameColumns, type Query } from "../sql/Database.ts"
import { heldLeases, keepRenewing, leftToExpire } from "../sql/heldLeases.ts"
import { onlyRow } from "../sql/tapeRow.ts"
import { tapeKey } from "../store/storeRules.ts"
import type { TapeId } from "../TapeStore.ts"
import { allOrNothing, waitingLines } from "../store/waitingLines.ts"
import { dialect } from "./schema.ts"

const POLL_MILLIS = 50

const LIVE_CLAIMS = `
  SELECT 1 AS found FROM capstan_claims JOIN capstan_tapes ON id = tape
  WHERE ${dialect.is("namespace")} AND ${dialect.is("session")} AND renewed + timeout > clock_timestamp()`

interface Filed {
  readonly tape_id: string
  /** Unless the lease was granted. */
  readonly new_fence: number | null
  readonly tape_length: number
}

/** `briefly` gives up after `leaseMillis`, when a renewal or a withdrawal has lost its point. */
export const makeLeases = Effect.fnUntraced(function* (
  query: Query<StoreError>,
  briefly: Query<StoreError>,
  leaseMillis: number
) {
  const self = randomUUID()
  const [forLease, forFiling] = [waitingLines(), waitingLines()]
  const open = new Set<bigint>()
  const { heldTape, hold } = heldLeases<string>()
  let serials = 0n

  const file = (tape: TapeId, serial: bigint, isFirst: boolean) =>
    onlyRow(
      query<Filed>("CALL capstan_claim(?, ?, ?, ?, ?, ?)", ...nameColumns(tape), self, serial, leaseMillis, isFirst)
    )

  const awaitTurn = Effect.fnUntraced(function* (serial: bigint) {
    const look = onlyRow(query<{ blocked: boolean }>("SELECT capstan_is_blocked(?, ?) AS blocked", self, serial))
    while ((yield* look).blocked) yield* Effect.sleep(POLL_MILLIS)
  }, inRealTime)

  /** A tape's claims are filed one at a time, so that this store's line and the database's agree on the order. */
  const arrive = (tape: TapeId) => {
    const serial = ++serials
    const [place, filing] = [forLease.joinUnsafe(tapeKey(tape)), forFiling.joinUnsafe(tapeKey(tape))]
    open.add(serial)
    const filed = Effect.ensuring(Effect.andThen(filing.reached, file(tape, serial, place.first)), filing.leave)
    const leave = Effect.sync(() => open.delete(serial)).pipe(
      Effect.andThen(filing.leave),
      Effect.andThen(briefly("CALL capstan_withdraw(?, ?)", self, serial)),
      Effect.catch(leftToExpire(tape)),
      Effect.ensuring(place.leave)
    )
    return { serial, filed, reached: place.reached, leave }
  }

  const acquire = Effect.fnUntraced(function* (tape: TapeId) {
    const arrival = Effect.sync(() => arrive(tape))
    const { serial, filed, reached } = yield* Effect.acquireRelease(arrival, ({ leave }) => leave)
    let claim = yield* Effect.tap(filed, reached)
    while (claim.new_fence === null) claim = yield* Effect.andThen(awaitTurn(serial), file(tape, serial, true))
    const { tape_id: id, new_fence: fence, tape_length: length } = claim
    yield* hold(tape, id, fence)
    return { tape, fence, length }
  }, allOrNothing)

  const renew = Effect.suspend(() =>
    open.size === 0 ? Effect.void : Effect.asVoid(briefly("CALL capstan_renew(?, ?)", self, [...open]))
  )
  yield* keepRenewing(renew, leaseMillis)

  const isHeld = (tape: TapeId) => Effect.map(query(LIVE_CLAIMS, ...nameColumns(tape)), (rows) => rows.length > 0)

  return { acquire, isHeld, heldTape }
})
