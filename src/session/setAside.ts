/** Work that keeps ending the process is set aside, where an operator can find it and have it tried again. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { hash } from "node:crypto"
import { NotFound } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import type { Content } from "../core/Message.ts"
import { shelfId, type Store, takeFromShelf } from "../tape/siblings.ts"
import { DUE } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { asItem, keyOf, type Note, type Work } from "./Inbox.ts"
import type { Inboxes } from "./Sessions.ts"

/** A message, or the resumption of a turn, that the router stopped trying because the process ended at each try. */
export interface SetAside extends TapeId {
  readonly key: string
  /** When it was set aside, in milliseconds since the epoch. */
  readonly at: number
  /** The message's content. A resumption has none. */
  readonly content?: Content | undefined
}

const isShelved = Schema.is(Schema.Struct({ at: Schema.Finite, setAside: Schema.Unknown }))

const shelvedIn = (store: Store, id: TapeId) =>
  Effect.map(store.inbox(shelfId(id), { except: DUE }), (items) =>
    items.flatMap(({ data }) => {
      if (!isShelved(data)) return []
      const work = Option.getOrUndefined(asItem(data.setAside))
      return work?.kind === "message" || work?.kind === "resume" ? [{ work, at: data.at }] : []
    })
  )

/** How many processes began this work, and ended with no further word of it. */
export const crashesIn = (notes: ReadonlyArray<Note>, self: string) =>
  notes.filter(
    ({ event, by }) =>
      event === "started" && by !== self && !notes.some((later) => later.by === by && later.event !== "started")
  ).length

export const setAside = Effect.fnUntraced(function* (store: Store, id: TapeId, work: Work) {
  const data = frozen({ at: yield* Clock.currentTimeMillis, setAside: work }) as Schema.Json
  yield* store.enqueue(shelfId(id), { key: keyOf(work), data })
})

export const listSetAside = Effect.fnUntraced(function* (store: Store, namespace: string) {
  const found: Array<SetAside> = []
  for (const { session } of yield* store.inboxes(shelfId({ namespace, session: "" }).namespace, true)) {
    for (const { at, work } of yield* shelvedIn(store, { namespace, session }))
      found.push({ namespace, session, key: work.id, at, ...(work.kind === "message" && { content: work.content }) })
  }
  return found.sort((a, b) => a.at - b.at)
})

/** Queues the work again, under a key that follows from its own, so that doing this twice queues it once. */
export const takeBack = Effect.fnUntraced(function* (store: Store, inboxes: Inboxes, id: TapeId, key: string) {
  const { work } = (yield* shelvedIn(store, id)).find(({ work }) => work.id === key) ?? {}
  if (work === undefined)
    return yield* new NotFound({ message: `Session "${id.session}" has nothing set aside with the key "${key}".` })
  const again = {
    ...work,
    id: `retry-${hash("sha256", key).slice(0, 16)}`,
    at: yield* Clock.currentTimeMillis,
    steers: undefined
  }
  yield* inboxes.exclusively(id, inboxes.post(id, again))
  yield* takeFromShelf(store, id, keyOf(work))
  return again.id
})
