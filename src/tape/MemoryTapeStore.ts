/** Tapes that last as long as the process. Entries are kept as the objects given, so do not change them later. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { anchorStart, leaseLost, misplaced, newestFirst, notQueued, range, tapeKey } from "./storeRules.ts"
import { type InboxItem, type Receipt, type StoredEntry, type TapeId, TapeStore } from "./TapeStore.ts"
import { allOrNothing, waitingLines } from "./waitingLines.ts"

class Kept {
  readonly entries: Array<StoredEntry> = []
  readonly queued = new Map<string, InboxItem>()
  readonly consumedAt = new Map<string, number>()
  anchor = 0
  fence = 0
  leased = false
}

/** Makes an empty store. */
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

  const grant = (tape: TapeId) =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const kept = findOrAdd(tape)
        kept.leased = true
        return { tape, fence: ++kept.fence, length: kept.entries.length }
      }),
      () => Effect.sync(() => (findOrAdd(tape).leased = false))
    )

  return TapeStore.of({
    acquire: (tape) => allOrNothing(Effect.andThen(writers.hold(tapeKey(tape)), grant(tape))),

    append: ({ tape, fence }, entries, consume = []) =>
      Effect.suspend(() => {
        const kept = find(tape)
        if (!kept?.leased || kept.fence !== fence) return Effect.fail(leaseLost(tape))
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
          kept.anchor = anchorStart(entry) ?? kept.anchor
        }
        return Effect.void
      }),

    remove: ({ tape, fence }) =>
      Effect.suspend(() => {
        const kept = find(tape)
        if (!kept?.leased || kept.fence !== fence) return Effect.fail(leaseLost(tape))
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

    list: (namespace) =>
      Effect.sync(() =>
        [...(namespaces.get(namespace) ?? [])]
          .flatMap(([session, { entries }]) => {
            const last = entries.at(-1)
            return last ? [{ session, length: entries.length, updatedAt: last.at }] : []
          })
          .sort(newestFirst)
      )
  })
})

/** An empty store for each build of the Layer. */
export const layer: Layer.Layer<TapeStore> = Layer.effect(TapeStore, make)
