/** A plugin's own tape beside a session's. It goes where the session goes, and never enters context. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { randomBytes } from "node:crypto"
import { describe, InvalidInput, StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { acquireSibling, sidecarId, type Store } from "./siblings.ts"
import type { Lease, StoredEntry } from "./TapeStore.ts"

/** One entry of a sidecar. */
export const SidecarEntry = Schema.Struct({
  position: Schema.Natural,
  at: Schema.Finite,
  kind: Schema.Literal("sidecar"),
  /** The entry's id. It stays the same through a fork, a merge and an import, where `position` may not. */
  id: Schema.String,
  /** The position that the session's next entry was to have, which says what turn this belongs to. */
  before: Schema.Natural,
  data: Schema.Json
})
/** One entry of a sidecar. */
export type SidecarEntry = typeof SidecarEntry.Type

/** A named tape beside a session's own, for a plugin's data. Reach it as `turn.tape.sidecar(name)`. */
export interface Sidecar {
  /**
   * Commits an entry. Like the session's tape, a sidecar accepts entries from the start of `LoadState` to the end of
   * `SaveState`.
   */
  readonly append: (data: Schema.Json) => Effect.Effect<SidecarEntry, StoreError | InvalidInput>
  /** Reads the sidecar's entries, or a range of them. */
  readonly read: (range?: {
    readonly from?: number | undefined
    readonly limit?: number | undefined
  }) => Effect.Effect<ReadonlyArray<SidecarEntry>, StoreError | InvalidInput>
  /** The entry with this id, if there is one. */
  readonly get: (id: string) => Effect.Effect<SidecarEntry | undefined, StoreError | InvalidInput>
}

/** The names that the runtime's plugins have mounted. */
export const MountedSidecars = Context.Reference<ReadonlyArray<string>>("effect-capstan/MountedSidecars", {
  defaultValue: () => []
})

/** A sidecar's entries may be large, so few are read at a time. */
export const SIDECAR_PAGE = 16

const isSidecarEntry = Schema.is(SidecarEntry)

export const checkSidecar = (name: string, stored: StoredEntry) => {
  const message = `Entry ${stored.position} of the sidecar "${name}" is damaged.`
  return isSidecarEntry(stored) ? Effect.succeed(stored) : Effect.fail(new StoreError({ reason: "corrupt", message }))
}

/** Runs a write while the session's tape is held, and gives it that tape's length. */
type WhileHeld = <A>(
  write: (length: number) => Effect.Effect<A, StoreError | InvalidInput>
) => Effect.Effect<A, StoreError | InvalidInput>

export const makeSidecar = (store: Store, held: Lease, name: string, whileHeld: WhileHeld): Sidecar => {
  const tape = sidecarId(held.tape, name)
  const mounted = MountedSidecars.use((names) => {
    if (names.includes(name)) return Effect.void
    const message = `No plugin mounts the sidecar "${name}".${didYouMean(name, names)} Mount it with .sidecar("${name}").`
    return Effect.fail(new InvalidInput({ message }))
  })

  const write = Effect.fnUntraced(function* (data: Schema.Json, before: number) {
    const lease = yield* acquireSibling(store, held, tape)
    const id = `${lease.length}-${randomBytes(6).toString("hex")}`
    const draft = { position: lease.length, at: yield* Clock.currentTimeMillis, kind: "sidecar", id, before, data }
    const entry = yield* Effect.try({
      try: () => Schema.decodeUnknownSync(SidecarEntry)(frozen(draft)),
      catch: (cause) =>
        new InvalidInput({ message: `The sidecar "${name}" cannot take this: ${describe(cause)}`, cause })
    })
    yield* store.append(lease, [entry])
    return entry
  }, Effect.scoped)

  const read: Sidecar["read"] = (range) =>
    Effect.andThen(mounted, store.read(tape, range)).pipe(
      Effect.flatMap(Effect.forEach((stored) => checkSidecar(name, stored)))
    )

  return {
    append: (data) =>
      Effect.andThen(
        mounted,
        whileHeld((length) => write(data, length))
      ),
    read,
    get: Effect.fnUntraced(function* (id) {
      // An id starts with the position that its entry was first given.
      const [likely] = yield* read({ from: Number.parseInt(id) || 0, limit: 1 })
      if (likely?.id === id) return likely
      for (let from = 0; ; from += SIDECAR_PAGE) {
        const page = yield* read({ from, limit: SIDECAR_PAGE })
        const found = page.find((entry) => entry.id === id)
        if (found !== undefined || page.length < SIDECAR_PAGE) return found
      }
    })
  }
}
