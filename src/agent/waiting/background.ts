/** A session's children in the background. Its shelf names each until that has ended, so that nothing has to search. */
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { frozen } from "../../core/data/frozen.ts"
import { isOnShelf, shelfId, type Store, takeFromShelf } from "../../tape/siblings.ts"
import type { TapeId } from "../../tape/TapeStore.ts"

const CHILD = "child:"

/** `origin` says how the parent's work came, which is the way that the child's report has to go. */
export const rememberChild = (store: Store, parent: TapeId, { session }: TapeId, origin: object) =>
  store.enqueue(shelfId(parent), { key: CHILD + session, data: frozen(origin) as Schema.Json })

export const originOfChild = (store: Store, parent: TapeId, { session }: TapeId) =>
  Effect.map(
    store.inbox(shelfId(parent), { only: CHILD + session }),
    (items) => items.find(({ key }) => key === CHILD + session)?.data
  )

export const forgetChild = (store: Store, parent: TapeId, { session }: TapeId) =>
  Effect.when(takeFromShelf(store, parent, CHILD + session), isOnShelf(store, parent, CHILD + session))

/** After a crash, this may name a child that has ended, or that never began. */
export const childrenOf = (store: Store, parent: TapeId) =>
  Effect.map(store.inbox(shelfId(parent), { only: CHILD }), (items) =>
    items.flatMap(({ key }): Array<TapeId> =>
      key.startsWith(CHILD) ? [{ namespace: parent.namespace, session: key.slice(CHILD.length) }] : []
    )
  )
