/** The contract that every backend keeps. A store holds entries as JSON, and need interpret only anchors. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../core/Errors.ts"

/** The version of the entry format, which every durable store records. A newer one is refused, untouched. */
export const FORMAT_VERSION = 1

/** The namespace and session that name a tape. Both can be any text, and are compared exactly. */
export interface TapeId {
  readonly namespace: string
  readonly session: string
}

/** An entry as a store sees it: a JSON object with at least these fields, which must read back equal. */
export interface StoredEntry {
  /** The entry's place on its tape. Positions count from 0, with no gaps. */
  readonly position: number
  /** When the entry was made, in milliseconds since the epoch. */
  readonly at: number
  readonly kind: string
  /** On an entry of kind `anchor`: an earlier position that a read from this anchor starts at. */
  readonly keepFrom?: number | undefined
}

/** The exclusive right to write one tape, as a `TapeStore`'s `acquire` grants it. */
export interface Lease {
  readonly tape: TapeId
  /**
   * A number that rises by exactly one with each lease on this tape, so a holder can tell that nobody came in between.
   */
  readonly fence: number
  /** The tape's length when the lease was granted. */
  readonly length: number
  /** @internal For a store that `checksWithin`: another lease, which must be current too for this one to write. */
  readonly within?: Lease | undefined
}

/**
 * An item in a session's inbox, where it waits for the tape's writer: a follow-up, a steer, a cancel or an approval.
 */
export interface InboxItem {
  readonly key: string
  readonly data: Schema.Json
}

/**
 * The result of a `TapeStore`'s `enqueue`. The key was `accepted` just now, was `queued` before, or has been `consumed`
 * by the append that began at `position`.
 */
export type Receipt =
  | { readonly status: "accepted" | "queued" }
  | { readonly status: "consumed"; readonly position: number }

/** Which entries of a tape to read. */
export interface ReadOptions {
  /**
   * Where to start: a position, by default 0, or `"anchor"`. That means the last anchor's `keepFrom`, else that anchor,
   * else 0.
   */
  readonly from?: number | "anchor" | undefined
  /** The most entries to read. */
  readonly limit?: number | undefined
}

/** A tape as a `TapeStore` lists it: its session, its length, and when it was last written. */
export interface TapeSummary {
  readonly session: string
  readonly length: number
  /** When the tape's last entry was made, in milliseconds since the epoch. */
  readonly updatedAt: number
}

/**
 * The service that stores sessions' tapes and inboxes. The default keeps them in memory. For sessions that survive a
 * restart, provide `SqliteTapeStore.layer`, `JsonlTapeStore.layer` or `PostgresTapeStore.layer` to `Capstan.layer`.
 */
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
    /** Reads a tape's entries, with no lease. A tape that was never written is empty. */
    readonly read: (tape: TapeId, options?: ReadOptions) => Effect.Effect<ReadonlyArray<StoredEntry>, StoreError>
    /**
     * Stores an item in a tape's inbox durably, with no lease. A key is accepted only once, ever, and its first item
     * stands.
     */
    readonly enqueue: (tape: TapeId, item: InboxItem) => Effect.Effect<Receipt, StoreError>
    /**
     * Lists the inbox items that are not yet consumed, in arrival order. `wanted` asks for `only` the keys with a
     * prefix, or for all `except` those. A store may ignore `wanted`.
     */
    readonly inbox: (
      tape: TapeId,
      wanted?: { readonly only: string } | { readonly except: string }
    ) => Effect.Effect<ReadonlyArray<InboxItem>, StoreError>
    /**
     * Lists, in any order, the tapes that have queued items, even those with no entries. With no `namespace`, it covers
     * them all. With `withoutTimers`, a store may leave out the tapes that have only timers.
     */
    readonly inboxes: (namespace?: string, withoutTimers?: boolean) => Effect.Effect<ReadonlyArray<TapeId>, StoreError>
    /**
     * An optional index of timers. Returns those that are due by `until` and the first that is not, the earliest first.
     * With no `namespace`, it covers them all. A timer is a queued item whose key begins with `due:` and a time in 15
     * digits. If a store lacks this index, every inbox is read to find the timers.
     */
    readonly timers?:
      | ((
          until: number,
          namespace?: string
        ) => Effect.Effect<ReadonlyArray<{ readonly tape: TapeId; readonly key: string }>, StoreError>)
      | undefined
    /** Lists a namespace's tapes, the most recently written first. */
    readonly list: (namespace: string) => Effect.Effect<ReadonlyArray<TapeSummary>, StoreError>
    /** Durably removes the tape's entries and its inbox, used keys too. The lease stays current, and the fence goes on. */
    readonly remove: (lease: Lease) => Effect.Effect<void, StoreError>
    /**
     * An optional index of words. Returns the entries of a namespace or a session whose `wordsOf` include all the
     * `words`, in any order. It may return other entries too. If a store lacks this index, a search reads the tapes.
     */
    readonly search?:
      | ((
          namespace: string,
          words: readonly [string, ...Array<string>],
          session?: string
        ) => Effect.Effect<ReadonlyArray<{ readonly session: string; readonly position: number }>, StoreError>)
      | undefined
    /**
     * An optional index of pending calls. Returns a namespace's tapes whose last turn has a call that waits for a
     * person. With an `id`, it returns those whose last turn has asked under that id, answered or not. It may return
     * other tapes too, in any order. If a store lacks this index, finding such calls reads every tape.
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
     * Whether a live process holds the tape's lease, or waits for it. It takes no lease and writes nothing. If a store
     * lacks this method, a turn that another process is running cannot be told from one whose process died.
     */
    readonly isHeld?: ((tape: TapeId) => Effect.Effect<boolean, StoreError>) | undefined
    /** @internal Whether `append` and `remove` check a lease's `within` in the same commit, and fail with `lease-lost`. */
    readonly checksWithin?: boolean | undefined
  }
>()("effect-capstan/TapeStore") {}
