/** One session's tape, as its writer holds it for a turn. Entries are validated here, once, on the way in. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { clip } from "../core/clip.ts"
import { describe, InvalidInput, StoreError } from "../core/Errors.ts"
import { frozen } from "../core/frozen.ts"
import { carriedOver, heldFrom, onwards } from "./anchors.ts"
import { type Draft, Entry } from "./Entry.ts"
import { settle } from "./siblings.ts"
import { makeSidecar, type Sidecar } from "./Sidecar.ts"
import { type ReadOptions, type StoredEntry, type TapeId, TapeStore } from "./TapeStore.ts"

/** A session's tape during a turn. */
export interface Tape {
  /** The committed entries, from the last anchor before this attempt, and all of this turn's. */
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
  /** Lets an entry ride with the next commit, to save a sync. That commit also consumes the inbox key. */
  readonly defer: (draft: Draft, consume?: string) => void
}

SchemaJITCompiler.enable(Entry.ast)
const decode = Schema.decodeUnknownSync(Entry)
export const kinds = new Set<string>(Entry.members.map((member) => member.fields.kind.literal))
export const oneLine = (error: unknown) => clip(describe(error).replace(/\s+/g, " "), 300)

/** Entries of a kind that this release does not know stay in the store, and are left out here. */
export const decodeStored = (tape: TapeId, stored: ReadonlyArray<StoredEntry>) => {
  let position = 0
  return Effect.try({
    try: () =>
      stored.flatMap((entry) => {
        position = entry.position
        return kinds.has(entry.kind) ? [frozen(decode(entry))] : []
      }),
    catch: (cause) =>
      new StoreError({
        reason: "corrupt",
        message: `Entry ${position} of session "${tape.session}" is damaged: ${oneLine(cause)}`,
        cause
      })
  })
}

/** Reads and validates a session's entries. It needs no lease. */
export const readTape = (tape: TapeId, options?: ReadOptions): Effect.Effect<Array<Entry>, StoreError, TapeStore> =>
  TapeStore.use((store) => Effect.flatMap(store.read(tape, options), (stored) => decodeStored(tape, stored)))

/** What a writer would hold: the entries from the last anchor, and all of the last turn's. It needs no lease. */
export const readHeld = Effect.fnUntraced(function* (store: TapeStore["Service"], id: TapeId) {
  const recent = yield* decodeStored(id, yield* store.read(id, { from: "anchor" }))
  const from = heldFrom(recent)
  const limit = (recent[0]?.position ?? 0) - from
  return limit > 0 ? [...(yield* decodeStored(id, yield* store.read(id, { from, limit }))), ...recent] : recent
})

const sealed = (drafts: ReadonlyArray<Draft>, before: ReadonlyArray<Entry>, from: number, at: number) => {
  const entries: Array<Entry> = []
  const next = (draft: Draft) => frozen(decode({ ...draft, position: from + entries.length, at }))
  for (const draft of drafts) {
    const entry = next(draft)
    if (entry.kind !== "anchor") entries.push(entry)
    else for (const carried of carriedOver(entry, [...before, ...entries])) entries.push(next(carried))
  }
  return entries
}

const seal = (...args: Parameters<typeof sealed>) =>
  Effect.try({
    try: () => sealed(...args),
    catch: (cause) => new InvalidInput({ message: `This cannot be recorded on the tape: ${oneLine(cause)}`, cause })
  })

/** How many idle sessions keep their entries in memory, so that their next turn reads and encodes nothing again. */
const WARM_TAPES = 128

interface Warm {
  readonly fence: number
  readonly length: number
  readonly entries: ReadonlyArray<Entry>
}

/** Makes the function that waits for a tape's lease, and holds the tape until the scope closes. */
export const makeOpenTape = (store: TapeStore["Service"]) => {
  const warm = new Map<string, Warm>()

  return Effect.fnUntraced(function* (id: TapeId): Effect.fn.Return<HeldTape, StoreError, Scope.Scope> {
    const lease = yield* store.acquire(id)
    const clock = yield* Clock.Clock
    const key = JSON.stringify([id.namespace, id.session])
    const known = warm.get(key)
    warm.delete(key)
    const isWarm = known?.fence === lease.fence - 1 && known.length === lease.length
    let length = isWarm ? lease.length : yield* settle(store, lease)
    const entries = isWarm
      ? onwards(known.entries, heldFrom(known.entries))
      : length === 0
        ? []
        : yield* readHeld(store, id)

    const writing = Semaphore.makeUnsafe(1)
    const deferred: Array<Draft> = []
    const consumed: Array<string> = []

    const commit = (drafts: ReadonlyArray<Draft>, consume: ReadonlyArray<string>) => {
      if (!tape.isOpen) return Effect.fail(notOpen())
      const [riders, keys] = [deferred.length, consumed.length]
      return Effect.flatMap(seal([...deferred, ...drafts], entries, length, clock.currentTimeMillisUnsafe()), (added) =>
        Arr.isArrayNonEmpty(added)
          ? Effect.map(store.append(lease, added, [...consumed, ...consume]), () => {
              deferred.splice(0, riders)
              consumed.splice(0, keys)
              length += added.length
              for (const entry of added) entries.push(entry)
            })
          : Effect.void
      )
    }

    const inTurn: HeldTape["commit"] = (drafts, consume) =>
      Effect.uninterruptible(writing.withPermit(Effect.suspend(() => commit(drafts, consume))))

    const tape = {
      id,
      store,
      isOpen: true,
      entries,
      defer: (draft: Draft, key?: string) => {
        deferred.push(draft)
        if (key !== undefined) consumed.push(key)
      },
      commit: inTurn,
      supposing: (drafts: ReadonlyArray<Draft>) => [...entries, ...sealed(drafts, entries, length, 0)],
      append: (...drafts: ReadonlyArray<Draft>) => inTurn(drafts, []),
      sidecar: (name: string): Sidecar =>
        makeSidecar(store, id, name, (write) =>
          writing.withPermit(Effect.suspend(() => (tape.isOpen ? write(length) : Effect.fail(notOpen()))))
        )
    }

    yield* Effect.addFinalizer(() =>
      writing.withPermit(
        Effect.sync(() => {
          tape.isOpen = false
          warm.set(key, { fence: lease.fence, length, entries })
          for (const oldest of warm.keys()) {
            if (warm.size <= WARM_TAPES) break
            warm.delete(oldest)
          }
        })
      )
    )
    return tape
  })
}

const notOpen = () =>
  new InvalidInput({ message: "The tape takes entries only from the start of LoadState to the end of SaveState." })

const refuse = () => Effect.fail(notOpen())

/** What a turn has before its session is resolved. */
export const noTape = (store: TapeStore["Service"]): HeldTape => ({
  id: { namespace: "", session: "" },
  store,
  isOpen: false,
  entries: Object.freeze([]),
  defer: () => {},
  supposing: () => [],
  commit: refuse,
  append: refuse,
  sidecar: () => ({ append: refuse, read: refuse, get: refuse })
})
