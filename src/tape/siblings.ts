/**
 * The tapes that belong to a session beside its own. They are in namespaces that hold NUL, which no user's does, so
 * any store keeps them and none lists them as sessions.
 */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { optionalMembers } from "./store/storeRules.ts"
import type { Lease, TapeId, TapeStore } from "./TapeStore.ts"

export type Store = TapeStore["Service"]

/** Whether a namespace holds sidecars, marks or shelves, and not sessions. */
export const isDerived = (namespace: string) => namespace.includes("\0")

export const sidecarId = ({ namespace, session }: TapeId, name: string): TapeId => ({
  namespace: `${namespace}\0sidecars\0${session}`,
  session: name
})

export const sidecarsOf = (store: Store, id: TapeId) =>
  Effect.map(store.list(sidecarId(id, "").namespace), (tapes) =>
    tapes.map(({ session, length }) => ({ name: session, length })).sort((a, b) => (a.name < b.name ? -1 : 1))
  )

const SHELF = "\0shelf"

/**
 * Its inbox holds what is kept outside the session's line: replies that may not have been sent, timers, and work that
 * is set aside. It has its own lease, so it waits for no turn.
 */
export const shelfId = ({ namespace, session }: TapeId): TapeId => ({ namespace: namespace + SHELF, session })

/** The session whose shelf this is, if it is one. */
export const ownerOfShelf = ({ namespace, session }: TapeId): TapeId | undefined =>
  namespace.endsWith(SHELF) ? { namespace: namespace.slice(0, -SHELF.length), session } : undefined

export const isOnShelf = (store: Store, id: TapeId, wanted: string) =>
  Effect.map(store.inbox(shelfId(id), { only: wanted }), (items) => items.some(({ key }) => key === wanted))

/** Holds a session's shelf for the scope. It gives the function, to be called once, that takes items off it. */
export const holdShelf = (store: Store, id: TapeId) =>
  Effect.map(store.acquire(shelfId(id)), (lease) =>
    Effect.fnUntraced(function* (keys: ReadonlyArray<string>) {
      const taken = { position: lease.length, at: yield* Clock.currentTimeMillis, kind: "taken" }
      if (keys.length > 0) yield* store.append(lease, [taken], keys)
    })
  )

export const takeFromShelf = Effect.fnUntraced(function* (store: Store, id: TapeId, key: string) {
  const take = yield* holdShelf(store, id)
  if (yield* isOnShelf(store, id, key)) yield* take([key])
}, Effect.scoped)

/**
 * The lease on a sibling, for a writer that must still have `held`, the session's lease. A store that cannot check both
 * in one commit is offered an entry at a position that no tape reaches, and its refusal says whether `held` is lost.
 */
export const acquireSibling = Effect.fnUntraced(function* (store: Store, held: Lease, id: TapeId) {
  const lease = yield* store.acquire(id)
  if (optionalMembers(store).checksWithin) return { ...lease, within: held }
  const probe = store.append(held, [{ position: 2 ** 31 - 1, at: 0, kind: "probe" }])
  yield* Effect.catchIf(
    probe,
    ({ reason }) => reason === "conflict",
    () => Effect.void
  )
  return lease
})

/** Making or removing a session takes many commits. Meanwhile it has this mark, and counts as not being there. */
const markId = ({ namespace, session }: TapeId): TapeId => ({ namespace: `${namespace}\0partial`, session })

export const isPartial = (store: Store, id: TapeId) =>
  Effect.map(store.read(markId(id), { limit: 1 }), (marks) => marks.length > 0)

export const partialIn = (store: Store, namespace: string) =>
  Effect.map(store.list(markId({ namespace, session: "" }).namespace), (tapes) => tapes.map(({ session }) => session))

export const mark = (store: Store, held: Lease) =>
  Effect.flatMap(acquireSibling(store, held, markId(held.tape)), (lease) =>
    store.append(lease, [{ position: lease.length, at: 0, kind: "partial" }])
  ).pipe(Effect.scoped)

/** An archive that was given a name of its own has this record of the session that it came from. */
const sourceId = ({ namespace, session }: TapeId): TapeId => ({ namespace: `${namespace}\0archived`, session })

export const archivedFrom = (store: Store, id: TapeId) =>
  Effect.map(store.read(sourceId(id), { limit: 1 }), ([entry]) =>
    Predicate.hasProperty(entry, "from") && Predicate.isString(entry.from) ? entry.from : undefined
  )

export const recordSource = (store: Store, held: Lease, from: string) =>
  Effect.flatMap(acquireSibling(store, held, sourceId(held.tape)), (lease) => {
    const entry = { position: lease.length, at: 0, kind: "archived", from }
    return store.append(lease, [entry])
  }).pipe(Effect.scoped)

const remove = (store: Store, held: Lease, id: TapeId) =>
  Effect.scoped(Effect.flatMap(acquireSibling(store, held, id), store.remove))

export const unmark = (store: Store, held: Lease) => remove(store, held, markId(held.tape))

/** Removes a marked session, and the mark last. */
export const clear = Effect.fnUntraced(function* (store: Store, lease: Lease) {
  yield* store.remove(lease)
  for (const { name } of yield* sidecarsOf(store, lease.tape)) yield* remove(store, lease, sidecarId(lease.tape, name))
  const shelf = shelfId(lease.tape)
  if ((yield* store.inbox(shelf)).length + (yield* store.read(shelf, { limit: 1 })).length > 0)
    yield* remove(store, lease, shelf)
  if ((yield* archivedFrom(store, lease.tape)) !== undefined) yield* remove(store, lease, sourceId(lease.tape))
  yield* unmark(store, lease)
})

/** A new holder of the lease clears away what a killed copy or removal left. It gives the length after that. */
export const settle = Effect.fnUntraced(function* (store: Store, lease: Lease) {
  if (!(yield* isPartial(store, lease.tape))) return lease.length
  yield* clear(store, lease)
  return 0
})
