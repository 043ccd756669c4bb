/** One session's tape, as a turn sees it and as anyone reads it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import { clip } from "../core/text/clip.ts"
import { describe, InvalidInput, StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { heldFrom } from "./context/anchors.ts"
import { loadAttachments, PREFIX } from "./attachments.ts"
import { type Draft, Entry } from "./Entry.ts"
import type { Sidecar } from "./Sidecar.ts"
import { tapeKey } from "./store/storeRules.ts"
import { type ReadOptions, type StoredEntry, type TapeId, TapeStore } from "./TapeStore.ts"

/** A session's append-only record, as the running turn has it in `turn.tape`. */
export interface Tape {
  /** The entries, from the last anchor before this attempt, and all of this turn's. */
  readonly entries: ReadonlyArray<Entry>
  /** Commits the entries together. It is never interrupted half-way. */
  readonly append: (...drafts: ReadonlyArray<Draft>) => Effect.Effect<void, StoreError | InvalidInput>
  /** This session's sidecar of that name, which a plugin must have mounted. */
  readonly sidecar: (name: string) => Sidecar
}

/** The runtime's own hold on a tape. */
export interface HeldTape extends Tape {
  readonly id: TapeId
  readonly store: TapeStore["Service"]
  readonly isOpen: boolean
  /** `append`, in a commit that also consumes these inbox keys. */
  readonly commit: (
    drafts: ReadonlyArray<Draft>,
    consume: ReadonlyArray<string>
  ) => Effect.Effect<void, StoreError | InvalidInput>
  /** The entries as they would be after these, which must be valid. Nothing is written. */
  readonly supposing: (drafts: ReadonlyArray<Draft>) => ReadonlyArray<Entry>
  /** Makes an entry the first of the next append, which also consumes the inbox key. Until then it is not in `entries`. */
  readonly defer: (draft: Draft, consume?: string) => void
  /**
   * Adds entries at once, and leaves them for the next commit, which saves a sync. It is for entries that a crash may
   * lose with no harm done. If no commit comes within `SYNC_WITHIN`, they get their own.
   */
  readonly appendLazily: Tape["append"]
  /** Commits what was appended lazily. */
  readonly sync: Effect.Effect<void, StoreError>
}

/** The tapes that the turns around this code hold, or are sending replies for. */
export const EnclosingTapes = Context.Reference<ReadonlyArray<HeldTape>>("effect-capstan/EnclosingTapes", {
  defaultValue: () => []
})

/** The holds that enclosing turns have on this tape. To wait for the lease of an open one is to wait forever. */
export const enclosing = (store: TapeStore["Service"], id: TapeId) =>
  EnclosingTapes.useSync((tapes) => tapes.filter((tape) => tape.store === store && tapeKey(tape.id) === tapeKey(id)))

/** Compiling the Schema takes some milliseconds, which a process that takes one short turn never gets back. */
let decodesUntilCompiled = 100
let decode = Schema.decodeUnknownSync(Entry)

export const decodeEntry = (input: unknown) => {
  if (decodesUntilCompiled > 0 && --decodesUntilCompiled === 0) {
    SchemaJITCompiler.enable(Entry.ast)
    decode = Schema.decodeUnknownSync(Entry)
  }
  return decode(input)
}

export const kinds = new Set<string>(Entry.members.map((member) => member.fields.kind.literal))
export const briefError = (error: unknown) => clip(describe(error).replace(/\s+/g, " "), 300)

/** Results of `decodeStored` that it gives back as they are. A preflight reads a session's entries again for each turn. */
export const alreadyDecoded = new WeakSet<StoredEntry>()

/** Entries of a kind that this release does not know stay in the store, and are left out here. */
export const decodeStored = (tape: TapeId, stored: ReadonlyArray<StoredEntry>) => {
  let position = 0
  return Effect.try({
    try: () =>
      stored.flatMap((entry) => {
        position = entry.position
        if (alreadyDecoded.has(entry)) return [entry as Entry]
        return kinds.has(entry.kind) ? [frozen(decodeEntry(entry))] : []
      }),
    catch: (cause) =>
      new StoreError({
        reason: "corrupt",
        message: `Entry ${position} of session "${tape.session}" is damaged: ${briefError(cause)}`,
        cause
      })
  })
}

/** `decodeStored`, with the data of the attachments. */
export const decodeWhole = (store: TapeStore["Service"], tape: TapeId, stored: ReadonlyArray<StoredEntry>) =>
  Effect.flatMap(decodeStored(tape, stored), (entries) => loadAttachments(store, tape, entries))

/** An entry as it is stored, unless it refers to attachments: then it is validated, and has their data. */
export const withAttachments = (
  store: TapeStore["Service"],
  tape: TapeId,
  stored: StoredEntry
): Effect.Effect<StoredEntry, StoreError> =>
  JSON.stringify(stored).includes(`"data":"${PREFIX}`)
    ? Effect.map(decodeWhole(store, tape, [stored]), ([whole]) => whole ?? stored)
    : Effect.succeed(stored)

/** Reads and validates a session's entries. It needs no lease. */
export const readTape = (tape: TapeId, options?: ReadOptions): Effect.Effect<Array<Entry>, StoreError, TapeStore> =>
  Effect.gen(function* () {
    const store = yield* TapeStore
    // A turn that reads its own session finds all that it has appended.
    for (const held of yield* enclosing(store, tape)) yield* held.sync
    return yield* decodeWhole(store, tape, yield* store.read(tape, options))
  })

/**
 * What a writer would hold: the entries from the last anchor, and all of the last turn's. It needs no lease. Attachments
 * stay as references, which `loadAttachments` resolves.
 */
export const readHeld = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const recent = yield* readDecoded(store, id, { from: "anchor" })
  const from = heldFrom(recent)
  const limit = (recent[0]?.position ?? 0) - from
  return limit > 0 ? [...(yield* readDecoded(store, id, { from, limit })), ...recent] : recent
})

/** Reads and decodes entries, without loading the data of their attachments. */
export const readDecoded = (store: TapeStore["Service"], id: TapeId, options?: ReadOptions) =>
  Effect.flatMap(store.read(id, options), (stored) => decodeStored(id, stored))
