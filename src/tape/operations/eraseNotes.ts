/** Takes notes out of the tape that the `memory` built-in keeps for a namespace. `docs/storage/format.md` describes that tape. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import type { Store } from "../siblings.ts"
import type { Lease, StoredEntry } from "../TapeStore.ts"

const Origin = Schema.Struct({ session: Schema.optional(Schema.String), caller: Schema.optional(Schema.Json) })
type IsErased = (origin: typeof Origin.Type) => boolean

const isSave = Schema.is(Schema.Struct({ note: Origin }))
const isAnchor = Schema.is(Schema.Struct({ notes: Schema.Array(Origin) }))

const without = (entries: ReadonlyArray<StoredEntry>, isErased: IsErased) =>
  entries
    .filter((entry) => !(isSave(entry) && isErased(entry.note)))
    .map((entry) => (isAnchor(entry) ? { ...entry, notes: entry.notes.filter((note) => !isErased(note)) } : entry))

const write = (store: Store, lease: Lease, from: number, entries: ReadonlyArray<StoredEntry>) => {
  const placed = entries.map((entry, index) => ({ ...entry, position: from + index }))
  return Arr.isArrayNonEmpty(placed) ? store.append(lease, placed) : Effect.void
}

/** Writes the tape again. Meanwhile a spare tape has its entries, so the next erasure restores what a kill has lost. */
export const eraseNotes = Effect.fnUntraced(function* (store: Store, namespace: string, isErased: IsErased) {
  const idOf = (session: string) => ({ namespace: `${namespace}\0memory`, session })
  const [seen, left] = [yield* store.read(idOf("notes")), yield* store.read(idOf("spare"), { limit: 1 })]
  if (left.length === 0 && isDeepStrictEqual(without(seen, isErased), seen)) return
  const [notes, spare] = [yield* store.acquire(idOf("notes")), yield* store.acquire(idOf("spare"))]
  yield* Effect.uninterruptible(
    Effect.gen(function* () {
      yield* write(store, spare, spare.length, yield* store.read(notes.tape))
      yield* store.remove(notes)
      yield* write(store, notes, 0, without(yield* store.read(spare.tape), isErased))
      yield* store.remove(spare)
    })
  )
}, Effect.scoped)
