import { incremental } from "../core/data/incremental.ts"
import type { Entry, EntryOf } from "./Entry.ts"

const lastIndexes = incremental<Entry, Map<string, number>>({
  start: () => new Map(),
  add: (last, { kind }, index) => last.set(kind, index),
  isAppendOnly: true
})

/** Where the last entry of a kind is, or -1. A long tape is not searched again for a kind that it lacks. */
export const lastIndexOf = (entries: ReadonlyArray<Entry>, kind: Entry["kind"]) => lastIndexes(entries).get(kind) ?? -1

export const lastOf = <Kind extends Entry["kind"]>(entries: ReadonlyArray<Entry>, kind: Kind) => {
  const index = lastIndexOf(entries, kind)
  return index < 0 ? undefined : (entries[index] as EntryOf<Kind>) // It was found by its kind.
}
