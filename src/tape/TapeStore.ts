/** The contract that every backend keeps. A store holds entries as JSON, and need interpret only anchors. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../core/Errors.ts"

/** The version of the entry format, which every durable store records. A newer one is refused, untouched. */
export const FORMAT_VERSION = 1

/** Names a tape. Both parts are any text, and are compared exactly. */
export interface TapeId {
  readonly namespace: string
  readonly session: string
}

/** An entry as a store sees it: a JSON object with at least these fields, which must read back equal. */
export interface StoredEntry {
  /** Counts from 0, with no gaps. */
  readonly position: number
  /** Milliseconds since the epoch. */
  readonly at: number
  readonly kind: string
  /** On an entry of kind `anchor`: an earlier position that a read from this anchor starts at. */
  readonly keepFrom?: number | undefined
}

/** The right to write one tape. */
export interface Lease {
  readonly tape: TapeId
  /** Rises by exactly one with each lease on this tape, so a holder can tell that nobody came in between. */
  readonly fence: number
  /** The tape's length when the lease was granted. */
  readonly length: number
  /** @internal For a store that `checksWithin`: another lease, which must be current too for this one to write. */
  readonly within?: Lease | undefined
}

/** Something that waits for the tape's writer: a follow-up, a steer, a cancel or an approval. */
export interface InboxItem {
  readonly key: string
  readonly data: Schema.Json
}

/** What became of an inbox key: stored just now, stored before, or consumed by the append that began at `position`. */
export type Receipt =
  | { readonly status: "accepted" | "queued" }
  | { readonly status: "consumed"; readonly position: number }

/** Which entries to read. */
export interface ReadOptions {
  /** A position (default 0), or `"anchor"`: the last anchor's `keepFrom`, else that anchor, else 0. */
  readonly from?: number | "anchor" | undefined
  readonly limit?: number | undefined
}

/** A tape that has entries. */
export interface TapeSummary {
  readonly session: string
  readonly length: number
  /** When its last entry was made. */
  readonly updatedAt: number
}

/** Where tapes are kept. */
export class TapeStore extends Context.Service<
  TapeStore,
  {
    /** Waits, in arrival order, to be the tape's one writer. The lease is kept alive until the scope closes. */
    readonly acquire: (tape: TapeId) => Effect.Effect<Lease, StoreError, Scope.Scope>
    /**
     * Appends the entries and consumes the inbox keys in one durable commit, or does nothing. It fails with
     * `lease-lost` unless the lease is current, and with `conflict` unless the positions continue the tape and
     * every key is queued.
     */
    readonly append: (
      lease: Lease,
      entries: readonly [StoredEntry, ...Array<StoredEntry>],
      consume?: ReadonlyArray<string>
    ) => Effect.Effect<void, StoreError>
    /** Needs no lease. A tape that was never written is empty. */
    readonly read: (tape: TapeId, options?: ReadOptions) => Effect.Effect<ReadonlyArray<StoredEntry>, StoreError>
    /** Stores an item durably, with no lease. A key is accepted once, ever; the first item under it stands. */
    readonly enqueue: (tape: TapeId, item: InboxItem) => Effect.Effect<Receipt, StoreError>
    /** The items not yet consumed, in arrival order. `wanted` gives the start of the keys that are needed, or are not. A store may ignore it. */
    readonly inbox: (
      tape: TapeId,
      wanted?: { readonly only: string } | { readonly except: string }
    ) => Effect.Effect<ReadonlyArray<InboxItem>, StoreError>
    /**
     * The tapes that have queued items, with entries or without: a namespace's, or with none, all. In any order. With
     * `withoutTimers`, a store may leave out those that have only timers.
     */
    readonly inboxes: (namespace?: string, withoutTimers?: boolean) => Effect.Effect<ReadonlyArray<TapeId>, StoreError>
    /**
     * An index, for a store that has one. A timer is a queued item whose key begins with `due:` and 15 digits, which are
     * a time. This gives the timers that are due by `until` and the first that is not, the earliest first: those of a
     * namespace, or with none, all. Without it, every inbox is read to find them.
     */
    readonly timers?:
      | ((
          until: number,
          namespace?: string
        ) => Effect.Effect<ReadonlyArray<{ readonly tape: TapeId; readonly key: string }>, StoreError>)
      | undefined
    /** A namespace's tapes, the most recently written first. */
    readonly list: (namespace: string) => Effect.Effect<ReadonlyArray<TapeSummary>, StoreError>
    /** Durably removes the tape's entries and its inbox, used keys too. The lease stays current, and the fence goes on. */
    readonly remove: (lease: Lease) => Effect.Effect<void, StoreError>
    /**
     * An index, for a store that has one: the entries of a namespace or a session whose `wordsOf` include all of
     * these. It may give others too, in any order. Without it, a search reads the tapes.
     */
    readonly search?:
      | ((
          namespace: string,
          words: readonly [string, ...Array<string>],
          session?: string
        ) => Effect.Effect<ReadonlyArray<{ readonly session: string; readonly position: number }>, StoreError>)
      | undefined
    /**
     * An index, for a store that has one: a namespace's tapes whose last turn has a call that waits for a person, or
     * with an `id`, whose last turn has asked under that id, answered or not. It may give others too, in any order.
     * Without it, finding such calls reads every tape.
     */
    readonly asking?:
      | ((namespace: string, id?: string) => Effect.Effect<ReadonlyArray<TapeSummary>, StoreError>)
      | undefined
    /**
     * Clears from the store's files all that `remove` has removed, the data of consumed inbox items, and the names of
     * empty tapes that nobody holds. The next fence of such a tape is then more than one above its last.
     */
    readonly purge?: Effect.Effect<void, StoreError> | undefined
    /**
     * Whether a live process holds the tape's lease, or waits for it. It takes no lease and writes nothing. Without it,
     * a turn that another process is running cannot be told from one whose process died.
     */
    readonly isHeld?: ((tape: TapeId) => Effect.Effect<boolean, StoreError>) | undefined
    /** @internal Whether `append` and `remove` check a lease's `within` in the same commit, and fail with `lease-lost`. */
    readonly checksWithin?: boolean | undefined
  }
>()("effect-capstan/TapeStore") {}
