/** A namespace's notes: a tape of saves and forgettings, with an anchor now and then that holds all that stand. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { StoreError } from "../../core/index.ts"
import { type TapeId, TapeStore } from "../../tape/index.ts"

const Note = Schema.Struct({
  id: Schema.String,
  text: Schema.String,
  at: Schema.Finite,
  /** Where the note was saved, and in whose turn. `Tapes.erase` finds it by these. */
  session: Schema.optional(Schema.String),
  caller: Schema.optional(Schema.Json)
})
export type Note = typeof Note.Type

const Change = Schema.Union([
  Schema.Struct({ kind: Schema.Literal("saved"), note: Note }),
  Schema.Struct({ kind: Schema.Literal("forgotten"), id: Schema.String }),
  Schema.Struct({ kind: Schema.Literal("anchor"), notes: Schema.Array(Note) })
])
type Change = typeof Change.Type
const isChange = Schema.is(Change)

/** By id, the oldest first. */
export type Notes = ReadonlyMap<string, Note>

/** No user's namespace holds NUL, so no session can be this tape, and no listing or search shows it. */
const tapeOf = (namespace: string): TapeId => ({ namespace: `${namespace}\0memory`, session: "notes" })

/** How many more entries than twice the notes a read may take, before the next write adds an anchor. */
const SLACK = 64

const apply = (notes: Map<string, Note>, change: Change) => {
  if (change.kind === "forgotten") notes.delete(change.id)
  else for (const note of change.kind === "saved" ? [change.note] : change.notes) notes.set(note.id, note)
}

const fold = Effect.fnUntraced(function* (namespace: string) {
  const entries = yield* (yield* TapeStore).read(tapeOf(namespace), { from: "anchor" })
  const notes = new Map<string, Note>()
  for (const entry of entries) {
    if (!isChange(entry)) {
      return yield* new StoreError({ reason: "corrupt", message: `Entry ${entry.position} of the notes is damaged.` })
    }
    apply(notes, entry)
  }
  return { notes, length: entries.length }
})

/** It needs no lease. */
export const readNotes = (namespace: string) => Effect.map(fold(namespace), ({ notes }): Notes => notes)

/** Makes the changes that `decide` gives, in one commit. It holds the lease, so the notes that it saw still stand. */
export const changeNotes = Effect.fnUntraced(function* <E>(
  namespace: string,
  decide: (notes: Notes) => Effect.Effect<ReadonlyArray<Change>, E>
) {
  const store = yield* TapeStore
  const lease = yield* store.acquire(tapeOf(namespace))
  const { notes, length } = yield* fold(namespace)
  const changes = yield* decide(notes)
  for (const change of changes) apply(notes, change)
  if (notes.size === 0) return yield* store.remove(lease)
  const at = yield* Clock.currentTimeMillis
  const written = length > 2 * notes.size + SLACK ? [{ kind: "anchor", notes: [...notes.values()] }] : changes
  const [first, ...rest] = written.map((change, index) => ({ ...change, position: lease.length + index, at }))
  if (first !== undefined) yield* store.append(lease, [first, ...rest])
}, Effect.scoped)
