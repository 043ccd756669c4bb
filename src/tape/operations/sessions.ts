/** Finding, holding and paging through a session, as every operation does. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import { InvalidInput, NotFound, StoreError } from "../../core/Errors.ts"
import { isDerived, isPartial, partialIn, settle, type Store } from "../siblings.ts"
import { tapeName } from "../store/storeRules.ts"
import { enclosing } from "../Tape.ts"
import { type StoredEntry, type TapeId, TapeStore, type TapeSummary } from "../TapeStore.ts"

/** The errors that the functions of `Tapes` can fail with. */
export type TapesError = StoreError | InvalidInput | NotFound

export const PAGE = 256

export const refuse = (message: string) => new InvalidInput({ message })

export const storeFor = (namespace: string): Effect.Effect<Store, InvalidInput, TapeStore> =>
  isDerived(namespace) ? Effect.fail(refuse("A namespace cannot hold a NUL character.")) : TapeStore

export const missing = (id: TapeId) => new NotFound({ message: `There is no ${tapeName(id)}.` })

export const isDamage = (error: unknown) => error instanceof StoreError && error.reason === "corrupt"

/** A damaged tape has entries too, or it could never be deleted. */
const hasEntries = (store: Store, id: TapeId) =>
  store.read(id, { limit: 1 }).pipe(
    Effect.map((entries) => entries.length > 0),
    Effect.catchIf(isDamage, () => Effect.succeed(true))
  )

/** It reads only this session, so damage to another is no obstacle. */
export const lengthOf = (store: Store, id: TapeId) =>
  Effect.map(store.read(id, { from: "anchor" }), (entries) => (entries.at(-1)?.position ?? -1) + 1)

export const exists = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  return (yield* hasEntries(store, id)) && !(yield* isPartial(store, id))
})

/** The store, if it has the session. */
export const storeWith = Effect.fnUntraced(function* (id: TapeId) {
  const store = yield* storeFor(id.namespace)
  return (yield* exists(store, id)) ? store : yield* missing(id)
})

export const outsideItsTurn = (store: Store, id: TapeId) =>
  Effect.flatMap(enclosing(store, id), (tapes) =>
    tapes.some(({ isOpen }) => isOpen)
      ? Effect.fail(refuse(`A turn of ${tapeName(id)} cannot wait for its own end. Append through Turn's tape.`))
      : Effect.void
  )

/** Waits for the lease of a session that exists. */
export const hold = Effect.fnUntraced(function* (id: TapeId) {
  const store = yield* storeFor(id.namespace)
  // A partial session is held too, which clears it away.
  if (!(yield* hasEntries(store, id)) && !(yield* isPartial(store, id))) return yield* missing(id)
  yield* outsideItsTurn(store, id)
  const lease = yield* store.acquire(id)
  return (yield* settle(store, lease)) > 0 ? { store, lease } : yield* missing(id)
})

/** A namespace's sessions, the most recently written first. */
export const list = Effect.fnUntraced(function* (
  namespace: string
): Effect.fn.Return<ReadonlyArray<TapeSummary>, StoreError | InvalidInput, TapeStore> {
  const store = yield* storeFor(namespace)
  const tapes = yield* store.list(namespace)
  const partial = new Set(yield* partialIn(store, namespace))
  return tapes.filter(({ session }) => !partial.has(session))
})

/** The entries after one that was read earlier, or `undefined` if the tape no longer has that one. */
export const readAfter = Effect.fnUntraced(function* (
  store: Store,
  id: TapeId,
  last: StoredEntry | undefined,
  limit: number
) {
  if (last === undefined) return yield* store.read(id, { limit })
  const [first, ...rest] = yield* store.read(id, { from: last.position, limit: limit + 1 })
  return isDeepStrictEqual(first, last) ? rest : undefined
})

export const vanished = (id: TapeId) =>
  new StoreError({ reason: "conflict", message: `The ${tapeName(id)} was reset or deleted while it was being read.` })

/** A tape's first `length` entries, or all of them, read a page at a time. */
export const entriesOf = (store: Store, id: TapeId, length = Infinity, size = PAGE) =>
  Stream.paginate(
    undefined,
    Effect.fnUntraced(function* (last: StoredEntry | undefined) {
      const left = length - ((last?.position ?? -1) + 1)
      const page = yield* readAfter(store, id, last, Math.min(size, left))
      if (page === undefined || (page.length < Math.min(size, left) && left !== Infinity)) return yield* vanished(id)
      return [page, page.length === size && left > size ? Option.some(page.at(-1)) : Option.none()] as const
    })
  )
