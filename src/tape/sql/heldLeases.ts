/** What an SQL store keeps in memory about the leases that it has granted, whichever database is behind it. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import { heartbeat } from "../store/holder.ts"
import { tapeKey, tapeName } from "../store/storeRules.ts"
import type { Lease, TapeId } from "../TapeStore.ts"

/** `Id` is the database's name for a tape. */
export const heldLeases = <Id>() => {
  const held = new Map<string, { readonly id: Id; readonly fence: number }>()
  /** The tape's id, if this store granted the lease, and any that it is `within`, and has released neither. */
  const heldTape = (lease: Lease): Id | undefined => {
    if (lease.within && heldTape(lease.within) === undefined) return undefined
    const current = held.get(tapeKey(lease.tape))
    return current?.fence === lease.fence ? current.id : undefined
  }
  return {
    /** Counts the lease as held until the scope closes. */
    hold: (tape: TapeId, id: Id, fence: number) =>
      Effect.acquireRelease(
        Effect.sync(() => held.set(tapeKey(tape), { id, fence })),
        () => Effect.sync(() => held.delete(tapeKey(tape)))
      ),
    heldTape
  }
}

/** Renews four times in a lease's life, so that one failure loses nothing. */
export const keepRenewing = (renew: Effect.Effect<void, StoreError>, leaseMillis: number) =>
  heartbeat(
    Effect.catch(renew, (error) => Effect.logWarning(`Leases could not be renewed. ${error.message}`)),
    leaseMillis / 4
  )

export const leftToExpire = (tape: TapeId) => (error: StoreError) =>
  Effect.logWarning(`The lease on ${tapeName(tape)} is left to expire. ${error.message}`)
