/** A store as it once stood, to take a turn on. The real store is only read. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { sidecarId, type Store } from "../../tape/siblings.ts"
import { tapeKey } from "../../tape/store/storeRules.ts"
import type { StoredEntry, TapeId } from "../../tape/TapeStore.ts"

/** The moment just before an entry was written. */
type Moment = Pick<StoredEntry, "position" | "at">

/** Gives the store at any moment of the session `id`, whose entries are `own`. What is written to it stays in memory. */
export const pastOf = (source: Store, id: TapeId, own: ReadonlyArray<StoredEntry>) => {
  const tapes = new Map([[tapeKey(id), own]])
  return Effect.fnUntraced(function* ({ position, at }: Moment) {
    const store = yield* MemoryTapeStore.make
    const copy = Effect.fnUntraced(function* (tape: TapeId) {
      const key = tapeKey(tape)
      const entries = tapes.get(key) ?? (yield* source.read(tape))
      tapes.set(key, entries)
      const isOwn = key === tapeKey(id) || tape.namespace === sidecarId(id, "").namespace
      const earlier = Arr.takeWhile(entries, (entry: StoredEntry & { readonly before?: number }) =>
        isOwn ? (entry.before ?? entry.position) < position : entry.at <= at
      )
      // Even an empty tape is leased, so that a runtime never takes it for the one that it last held.
      const lease = yield* store.acquire(tape)
      if (Arr.isArrayNonEmpty(earlier)) yield* store.append(lease, earlier)
    }, Effect.scoped)
    const copies = new Map<string, ReturnType<typeof copy>>()
    const copied = Effect.fnUntraced(function* (tape: TapeId) {
      if (!copies.has(tapeKey(tape))) copies.set(tapeKey(tape), yield* Effect.cached(copy(tape)))
      yield* copies.get(tapeKey(tape))!
    })
    const past: Store = {
      ...store,
      acquire: (tape) => Effect.andThen(copied(tape), store.acquire(tape)),
      read: (tape, options) => Effect.andThen(copied(tape), store.read(tape, options)),
      list: Effect.fnUntraced(function* (namespace) {
        // The sessions of a namespace may be too many to copy.
        if (namespace !== sidecarId(id, "").namespace) return yield* source.list(namespace)
        for (const { session } of yield* source.list(namespace)) yield* copied({ namespace, session })
        return yield* store.list(namespace)
      })
    }
    return past
  })
}

export type Past = ReturnType<typeof pastOf>
