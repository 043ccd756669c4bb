/** A writer's hold on a tape. Entries are validated here, once, on the way in. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { InvalidInput, type StoreError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { carriedOver, heldFrom, entriesFrom } from "./context/anchors.ts"
import { loadAttachments, storeAttachments } from "./attachments.ts"
import type { Draft, Entry } from "./Entry.ts"
import { isLeaving, withoutOldAttachments } from "./context/oldAttachments.ts"
import { type Redact, redacted, redactOf } from "./redaction.ts"
import { settle } from "./siblings.ts"
import { makeSidecar, type Sidecar } from "./Sidecar.ts"
import { tapeKey } from "./store/storeRules.ts"
import { decodeEntry, type HeldTape, briefError, readHeld } from "./Tape.ts"
import type { TapeId, TapeStore } from "./TapeStore.ts"

const sealed = (
  drafts: ReadonlyArray<Draft>,
  before: ReadonlyArray<Entry>,
  from: number,
  at: number,
  redact?: Redact
) => {
  const entries: Array<Entry> = []
  const next = (draft: Draft) =>
    frozen(decodeEntry({ ...(redact ? redacted(draft, redact) : draft), position: from + entries.length, at }))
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
    catch: (cause) => new InvalidInput({ message: `This cannot be recorded on the tape: ${briefError(cause)}`, cause })
  })

/** How many idle sessions keep their entries in memory, so that their next turn reads and encodes nothing again. */
const WARM_TAPES = 128

/** How many milliseconds an entry that was appended lazily may wait for a commit. */
const SYNC_WITHIN = 250

/** With `true`, `appendLazily` commits at once. The test kit needs that to number writes as older scenarios do. */
export const CommitsEveryAppend = Context.Reference<boolean>("effect-capstan/CommitsEveryAppend", {
  defaultValue: () => false
})

interface Warm {
  readonly fence: number
  readonly length: number
  readonly entries: ReadonlyArray<Entry>
}

/** Waits for a tape's lease, and holds the tape until the scope closes. */
export type HoldTape = (id: TapeId) => Effect.Effect<HeldTape, StoreError, Scope.Scope>

export const makeHoldTape = (store: TapeStore["Service"]): HoldTape => {
  const warm = new Map<string, Warm>()

  return Effect.fnUntraced(function* (id) {
    const lease = yield* store.acquire(id)
    const [clock, commitsEveryAppend] = [yield* Clock.Clock, yield* CommitsEveryAppend]
    const key = tapeKey(id)
    const known = warm.get(key)
    warm.delete(key)
    const isWarm = known?.fence === lease.fence - 1 && known.length === lease.length
    let stored = isWarm ? lease.length : yield* settle(store, lease)
    const entries = isWarm
      ? entriesFrom(known.entries, heldFrom(known.entries))
      : stored === 0
        ? []
        : yield* loadAttachments(store, id, withoutOldAttachments(yield* readHeld(store, id)))

    const loaded = entries.length

    const writing = Semaphore.makeUnsafe(1)
    const deferred: Array<Draft> = []
    /** The entries that the store does not have yet, and the inbox keys that their commit consumes. */
    let [unsynced, consumed]: [Array<Entry>, Array<string>] = [[], []]
    let timer: Fiber.Fiber<void> | undefined

    const whileOpen = <A, E>(write: () => Effect.Effect<A, E>) =>
      writing.withPermit(
        Effect.suspend<A, E | InvalidInput, never>(() => (tape.isOpen ? write() : Effect.fail(notOpen())))
      )

    /** Seals the drafts, after any that were deferred. They join `entries` only if `write` succeeds. */
    const add = (drafts: ReadonlyArray<Draft>, write: (added: Array<Entry>) => Effect.Effect<void, StoreError>) =>
      whileOpen(() => {
        const all = [...deferred, ...drafts]
        return Effect.flatMap(
          seal(all, entries, stored + unsynced.length, clock.currentTimeMillisUnsafe(), redactOf(store)),
          (added) =>
            Effect.map(write(added), () => {
              deferred.splice(0, all.length - drafts.length)
              for (const entry of added) entries.push(entry)
            })
        )
      }).pipe(Effect.uninterruptible)

    const commit = (added: ReadonlyArray<Entry>, keys: ReadonlyArray<string>) => {
      const all = [...unsynced, ...added]
      if (!Arr.isArrayNonEmpty(all)) return Effect.void
      const appended = Effect.flatMap(storeAttachments(store, lease, all), (slim) => store.append(lease, slim, keys))
      return Effect.map(appended, () => {
        stored += all.length
        unsynced = []
        consumed = consumed.filter((each) => !keys.includes(each))
      })
    }

    const syncWhenDue: Effect.Effect<void> = Effect.gen(function* () {
      for (let [oldest] = unsynced; oldest !== undefined; [oldest] = unsynced) {
        yield* Effect.sleep(oldest.at + SYNC_WITHIN - clock.currentTimeMillisUnsafe())
        if (unsynced[0] === oldest) yield* tape.sync
      }
    }).pipe(
      // The next commit tries again, and its failure is the turn's.
      Effect.ignore
    )

    const tape = {
      id,
      store,
      isOpen: true,
      entries,
      defer: (draft: Draft, key?: string) => {
        deferred.push(draft)
        if (key !== undefined) consumed.push(key)
      },
      commit: (drafts: ReadonlyArray<Draft>, keys: ReadonlyArray<string>) =>
        add(drafts, (added) => commit(added, [...consumed, ...keys])),
      append: (...drafts: ReadonlyArray<Draft>) => add(drafts, (added) => commit(added, consumed)),
      appendLazily: (...drafts: ReadonlyArray<Draft>) =>
        add(drafts, (added) => {
          // A deferred entry begins a turn, or takes something out of the inbox, so it must not be lost.
          if (deferred.length > 0 || commitsEveryAppend) return commit(added, consumed)
          unsynced.push(...added)
          if (timer !== undefined && timer.pollUnsafe() === undefined) return Effect.void
          // It goes to sleep at once, so one fiber serves all the steps of that time.
          return Effect.map(Effect.forkDetach(syncWhenDue, { startImmediately: true }), (fiber) => void (timer = fiber))
        }),
      sync: Effect.suspend(() =>
        unsynced.length === 0
          ? Effect.void
          : Effect.uninterruptible(writing.withPermit(Effect.suspend(() => commit([], []))))
      ),
      supposing: (drafts: ReadonlyArray<Draft>) => [
        ...entries,
        ...sealed(drafts, entries, stored + unsynced.length, 0)
      ],
      sidecar: (name: string): Sidecar =>
        makeSidecar(store, lease, name, (write) =>
          whileOpen(() => Effect.flatMap(Effect.uninterruptible(commit([], [])), () => write(stored)))
        )
    }

    yield* Effect.addFinalizer(() =>
      writing.withPermit(
        Effect.sync(() => {
          tape.isOpen = false
          timer?.interruptUnsafe()
          // Entries are left unsynced only when the store has failed. The next writer reads what it really has.
          if (unsynced.splice(0).length === 0) {
            const kept = entries.slice(loaded).some(isLeaving) ? withoutOldAttachments(entries) : entries
            warm.set(key, { fence: lease.fence, length: stored, entries: kept })
          }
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
  appendLazily: refuse,
  sync: Effect.void,
  sidecar: () => ({ append: refuse, read: refuse, get: refuse })
})
