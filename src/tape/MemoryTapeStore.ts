/** Tapes that last as long as the process. Entries are kept as the objects given, so do not change them later. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { Asks } from "./store/Asks.ts"
import { anchorStart, leaseLost, misplaced, newestFirst, notQueued, range, tapeKey } from "./store/storeRules.ts"
import {
  type InboxItem,
  type Lease,
  type Receipt,
  type StoredEntry,
  type TapeId,
  TapeStore,
  type TapeSummary
} from "./TapeStore.ts"
import { allOrNothing, waitingLines } from "./store/waitingLines.ts"

class Kept {
  readonly entries: Array<StoredEntry> = []
  readonly queued = new Map<string, InboxItem>()
  readonly consumedAt = new Map<string, number>()
  readonly asks = new Asks()
  anchor = 0
  fence = 0
  leased = false
}

/** Makes an empty `TapeStore` that keeps sessions in memory. */
export const make: Effect.Effect<TapeStore["Service"]> = Effect.sync(() => {
  const namespaces = new Map<string, Map<string, Kept>>()
  const writers = waitingLines()

  const find = (tape: TapeId) => namespaces.get(tape.namespace)?.get(tape.session)
  const findOrAdd = (tape: TapeId) => {
    const sessions = namespaces.get(tape.namespace) ?? new Map<string, Kept>()
    const kept = sessions.get(tape.session) ?? new Kept()
    namespaces.set(tape.namespace, sessions.set(tape.session, kept))
    return kept
  }
  const isCurrent = ({ tape, fence }: Lease) => find(tape)?.leased && find(tape)?.fence === fence

  const grant = (tape: TapeId) =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const kept = findOrAdd(tape)
        kept.leased = true
        return { tape, fence: ++kept.fence, length: kept.entries.length }
      }),
      () => Effect.sync(() => (findOrAdd(tape).leased = false))
    )

  const listed = (namespace: string, isWanted: (kept: Kept) => boolean) =>
    Effect.sync(() => {
      const found: Array<TapeSummary> = []
      for (const [session, kept] of namespaces.get(namespace) ?? []) {
        const last = isWanted(kept) && kept.entries.at(-1)
        if (last) found.push({ session, length: kept.entries.length, updatedAt: last.at })
      }
      return found.sort(newestFirst)
    })

  return TapeStore.of({
    acquire: (tape) => allOrNothing(Effect.andThen(writers.hold(tapeKey(tape)), grant(tape))),

    isHeld: (tape) => Effect.sync(() => find(tape)?.leased === true),

    checksWithin: true,

    // It has no files.
    purge: Effect.void,

    append: ({ tape, fence, within }, entries, consume = []) =>
      Effect.suspend(() => {
        const kept = find(tape)
        if (!kept?.leased || kept.fence !== fence) return Effect.fail(leaseLost(tape))
        if (within && !isCurrent(within)) return Effect.fail(leaseLost(within.tape))
        const conflict = misplaced(tape, kept.entries.length, entries)
        if (conflict) return Effect.fail(conflict)
        const missing = consume.find((key) => !kept.queued.has(key))
        if (missing !== undefined) return Effect.fail(notQueued(tape, missing))
        for (const key of consume) {
          kept.queued.delete(key)
          kept.consumedAt.set(key, kept.entries.length)
        }
        for (const entry of entries) {
          kept.entries.push(entry)
          kept.asks.add(entry)
          kept.anchor = anchorStart(entry) ?? kept.anchor
        }
        return Effect.void
      }),

    remove: ({ tape, fence, within }) =>
      Effect.suspend(() => {
        const kept = find(tape)
        if (!kept?.leased || kept.fence !== fence) return Effect.fail(leaseLost(tape))
        if (within && !isCurrent(within)) return Effect.fail(leaseLost(within.tape))
        Object.assign(kept, new Kept(), { fence, leased: true })
        return Effect.void
      }),

    read: (tape, { from, limit } = {}) =>
      Effect.sync(() => {
        const kept = find(tape)
        if (kept === undefined) return []
        const { start, end } = range(kept.entries.length, from === "anchor" ? kept.anchor : from, limit)
        return kept.entries.slice(start, end)
      }),

    enqueue: (tape, { key, data }) =>
      Effect.sync((): Receipt => {
        const kept = findOrAdd(tape)
        const position = kept.consumedAt.get(key)
        if (position !== undefined) return { status: "consumed", position }
        if (kept.queued.has(key)) return { status: "queued" }
        kept.queued.set(key, { key, data })
        return { status: "accepted" }
      }),

    inbox: (tape) => Effect.sync(() => [...(find(tape)?.queued.values() ?? [])]),

    inboxes: (wanted) =>
      Effect.sync(() =>
        [...namespaces]
          .filter(([namespace]) => namespace === (wanted ?? namespace))
          .flatMap(([namespace, tapes]) =>
            [...tapes].flatMap(([session, { queued }]) => (queued.size > 0 ? { namespace, session } : []))
          )
      ),

    list: (namespace) => listed(namespace, () => true),

    asking: (namespace, id) => listed(namespace, ({ asks }) => asks.has(id))
  })
})

/** Provides a `TapeStore` that keeps sessions in memory. Each build of the Layer starts empty. */
export const layer: Layer.Layer<TapeStore> = Layer.effect(TapeStore, make)
