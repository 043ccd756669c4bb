/** One session's tape, as its writer holds it for a turn. Entries are validated here, once, on the way in. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { describe, InvalidInput, StoreError } from "../core/Errors.ts"
import { frozen } from "../core/frozen.ts"
import { sinceAnchor } from "./conversation.ts"
import { type Draft, Entry } from "./Entry.ts"
import { type ReadOptions, type StoredEntry, type TapeId, TapeStore } from "./TapeStore.ts"

/** A session's tape during a turn. */
export interface Tape {
  /** The committed entries, from the last anchor before this turn. */
  readonly entries: ReadonlyArray<Entry>
  /** Commits the entries together. It is never interrupted half-way. */
  readonly append: (...drafts: ReadonlyArray<Draft>) => Effect.Effect<void, StoreError | InvalidInput>
}

/** The runtime's own hold on a tape. */
export interface HeldTape extends Tape {
  readonly id: TapeId
  readonly isOpen: boolean
  /** Lets an entry ride with the next commit, to save a sync. */
  readonly defer: (draft: Draft) => void
}

const decode = Schema.decodeUnknownSync(Entry)
const kinds = new Set<string>(Entry.members.map((member) => member.fields.kind.literal))
const oneLine = (error: unknown) => describe(error).replace(/\s+/g, " ").slice(0, 300)

/** Entries of a kind that this release does not know stay in the store, and are left out here. */
const decodeStored = (tape: TapeId, stored: ReadonlyArray<StoredEntry>) => {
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

const seal = (drafts: ReadonlyArray<Draft>, from: number, at: number) =>
  Effect.try({
    try: () => drafts.map((draft, index) => frozen(decode({ ...draft, position: from + index, at }))),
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
    const entries =
      known?.fence === lease.fence - 1 && known.length === lease.length
        ? sinceAnchor(known.entries)
        : lease.length === 0
          ? []
          : yield* decodeStored(id, yield* store.read(id, { from: "anchor" }))

    const writing = Semaphore.makeUnsafe(1)
    const deferred: Array<Draft> = []
    let length = lease.length

    const commit = Effect.fnUntraced(function* (drafts: ReadonlyArray<Draft>) {
      if (!tape.isOpen) return yield* notOpen()
      const riders = deferred.length
      const sealed = yield* seal([...deferred, ...drafts], length, clock.currentTimeMillisUnsafe())
      if (!Arr.isArrayNonEmpty(sealed)) return
      yield* store.append(lease, sealed)
      deferred.splice(0, riders)
      length += sealed.length
      for (const entry of sealed) entries.push(entry)
    })

    const tape = {
      id,
      isOpen: true,
      entries,
      defer: (draft: Draft) => void deferred.push(draft),
      append: (...drafts: ReadonlyArray<Draft>) => Effect.uninterruptible(writing.withPermit(commit(drafts)))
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

/** What a turn has before its session is resolved. */
export const noTape: HeldTape = {
  id: { namespace: "", session: "" },
  isOpen: false,
  entries: Object.freeze([]),
  defer: () => {},
  append: () => Effect.fail(notOpen())
}
