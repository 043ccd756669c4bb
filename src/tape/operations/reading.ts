/** Reading a session, now or as it grows. Neither takes a lease. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Entry } from "../Entry.ts"
import { inRealTime } from "../store/holder.ts"
import type { Violation } from "../laws/Law.ts"
import { makeCheck } from "../laws/violations.ts"
import type { SidecarEntry } from "../Sidecar.ts"
import { decodeWhole, withAttachments } from "../Tape.ts"
import type { ReadOptions, StoredEntry, TapeId, TapeStore } from "../TapeStore.ts"
import { sidecarEntries } from "./records.ts"
import { entriesOf, isDamage, PAGE, readAfter, refuse, storeWith, type TapesError } from "./sessions.ts"

/**
 * Reads a session's entries, without those of a kind that this release does not know.
 *
 * @example
 * const entries = yield* Tapes.read({ namespace: "default", session: "ada" })
 * const conversation = messagesOf(entries)
 */
export const read = (id: TapeId, options?: ReadOptions): Effect.Effect<Array<Entry>, TapesError, TapeStore> =>
  Effect.flatMap(storeWith(id), (store) =>
    Effect.flatMap(store.read(id, options), (stored) => decodeWhole(store, id, stored))
  )

/** Streams the entries of one of a session's sidecars, reading a few at a time. */
export const sidecar = (id: TapeId, name: string): Stream.Stream<SidecarEntry, TapesError, TapeStore> =>
  Stream.unwrap(Effect.map(storeWith(id), (store) => sidecarEntries(store, id, name)))

/**
 * An item of `Tapes.follow`: an entry, or `reset` when the session is reset or deleted. After `reset`, entries start
 * again from position 0.
 */
export type Followed = { readonly kind: "entry"; readonly entry: Entry } | { readonly kind: "reset" }

const POLL = "100 millis"

/** Streams a session's entries from a position on, as any process writes them. It runs until it is interrupted. */
export const follow = (
  id: TapeId,
  { from = 0 }: { readonly from?: number | undefined } = {}
): Stream.Stream<Followed, TapesError, TapeStore> =>
  Effect.gen(function* () {
    const store = yield* storeWith(id)
    const isPosition = Number.isInteger(from) && from >= 0
    const [before] = isPosition && from > 0 ? yield* store.read(id, { from: from - 1, limit: 1 }) : []
    if (from !== 0 && before === undefined) return yield* refuse(`The tape does not reach position ${from}.`)

    const next = Effect.fnUntraced(function* (last: StoredEntry | undefined) {
      let page = yield* readAfter(store, id, last, PAGE)
      while (page?.length === 0) page = yield* inRealTime(Effect.delay(readAfter(store, id, last, PAGE), POLL))
      const seen: Array<Followed> = page
        ? (yield* decodeWhole(store, id, page)).map((entry) => ({ kind: "entry", entry }))
        : [{ kind: "reset" }]
      return [seen, Option.some(page?.at(-1))] as const
    })
    return Stream.paginate(before, next)
  }).pipe(Stream.unwrap)

/** Checks a session's whole tape against the six laws. Returns the number of entries, and any violations. */
export const verify = Effect.fnUntraced(function* (
  id: TapeId
): Effect.fn.Return<{ readonly length: number; readonly violations: Array<Violation> }, TapesError, TapeStore> {
  const { add, violations } = makeCheck()
  const store = yield* storeWith(id)
  const entries = Stream.mapEffect(entriesOf(store, id), (stored) =>
    Effect.catchIf(withAttachments(store, id, stored), isDamage, ({ message }) =>
      Effect.sync(() => (violations.push({ law: 1, position: stored.position, message }), stored))
    )
  )
  const length = yield* Stream.runFold(
    entries,
    () => 0,
    (count, entry) => (add(entry), count + 1)
  )
  return { length, violations }
})
