/**
 * A steer is either taken by its turn or withdrawn, never both. Each side stores an item under the same inbox key, and
 * the store accepts a key only once, whichever processes the two are in.
 */
import * as Effect from "effect/Effect"
import type { Store } from "../tape/siblings.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { enqueue, Inbox, type ItemOf, keyOf, type Message } from "./Inbox.ts"

const WITHDRAWN = "withdrawn."

const withdrawalOf = (message: Message): ItemOf<"cancel"> => ({
  kind: "cancel",
  id: WITHDRAWN + message.id,
  session: message.session,
  keys: [keyOf(message)],
  sparesTurn: true
})

export const withdrawUnlessClaimed = (store: Store, id: TapeId, message: Message) =>
  Effect.map(enqueue(store, id, withdrawalOf(message)), ({ status }) => status === "accepted")

/** Keeps a steer from being withdrawn, and says whether that was in time. An earlier attempt's claim still counts. */
export const claim = Effect.fnUntraced(function* (store: Store, id: TapeId, steer: Message) {
  const { status } = yield* store.enqueue(id, { key: keyOf(withdrawalOf(steer)), data: null })
  return status === "accepted" || (yield* Inbox.read(store, id)).line.some((work) => keyOf(work) === keyOf(steer))
})

/** The keys of the claims in an inbox. They can be consumed at any time, since a used key stays used. */
export const claimsIn = ({ items, keys }: Inbox) =>
  [...keys].filter(
    (key) => key.startsWith(keyOf({ kind: "cancel", id: WITHDRAWN })) && !items.some((item) => keyOf(item) === key)
  )
