/** A session's work as a person sees it: whether anybody is at it, what waits behind it, and how to withdraw that. */
import * as Effect from "effect/Effect"
import { tapeFor } from "../session/forks.ts"
import { Inbox, type Message, whole } from "../session/Inbox.ts"
import type { Inboxes } from "../session/Sessions.ts"
import { withdrawUnlessClaimed } from "../session/withdrawals.ts"
import type { Store } from "../tape/siblings.ts"
import { optionalMembers } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import type { Queued } from "./RouterService.ts"

export const isHeld = (store: Store, id: TapeId) => optionalMembers(store).isHeld?.(id) ?? Effect.succeed(false)

export const isLive = Effect.fnUntraced(function* (store: Store, inboxes: Inboxes, id: TapeId) {
  if (inboxes.isAwake(id) || (yield* isHeld(store, id))) return true
  for (const work of (yield* Inbox.read(store, id)).forked) if (yield* isHeld(store, tapeFor(id, work))) return true
  return false
})

const placesIn = ({ line, next, steers }: Inbox) =>
  line
    .filter((work) => work.kind === "message")
    .map((message): [Message, Queued["place"]] => [
      message,
      next?.work.includes(message) ? "current" : steers.includes(message) ? "steer" : "follow_up"
    ])

export const queued = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  const found = yield* Effect.forEach(placesIn(yield* Inbox.read(store, id)), ([message, place]) =>
    whole(store, id, message).pipe(
      Effect.map(({ id: key, at, content }): Array<Queued> => [{ key, at, place, content }]),
      // It has left the inbox since that was read.
      Effect.catchIf(
        ({ reason }) => reason === "conflict",
        () => Effect.succeed([])
      )
    )
  )
  return found.flat()
})

/** It wakes no worker, which would carry on an unfinished turn unasked. The next that runs records the message as dropped. */
export const withdraw = Effect.fnUntraced(function* (store: Store, id: TapeId, key: string) {
  const [message, place] = placesIn(yield* Inbox.read(store, id)).find(([each]) => each.id === key) ?? []
  return message !== undefined && place !== "current" && (yield* withdrawUnlessClaimed(store, id, message))
})
