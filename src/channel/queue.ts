/** A session's work as a person sees it: whether anybody is at it, what waits behind it, and how to change either. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { InvalidInput } from "../core/Errors.ts"
import { tapeFor } from "../session/forks.ts"
import { enqueue, Inbox, keyOf, type Message, recordedEnvelope, whole, type Work } from "../session/Inbox.ts"
import type { Inboxes, Objection } from "../session/Sessions.ts"
import type { Store } from "../tape/siblings.ts"
import { optionalMembers } from "../tape/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import type { Queued } from "./RouterService.ts"

const isHeld = (store: Store, id: TapeId) => optionalMembers(store).isHeld?.(id) ?? Effect.succeed(false)

/** The session's last turn, if it has no end and no process holds it. */
export const deadTurn = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  if (yield* isHeld(store, id)) return undefined
  const turn = lastTurn(yield* readHeld(store, id))
  return turn?.end === undefined ? turn : undefined
})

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
  if (message === undefined || place === "current") return false
  const keys = [keyOf(message)]
  yield* enqueue(store, id, { kind: "cancel", id: `withdrawn.${key}`, session: id.session, keys, sparesTurn: true })
  return true
})

/** A turn that a program began has nothing in the inbox, so this makes the work that carries it on. */
const resumeOf = Effect.fnUntraced(function* (store: Store, id: TapeId, via: string | undefined) {
  const dead = yield* deadTurn(store, id)
  if (dead === undefined) return undefined
  const { turn, parent } = dead.start
  if (parent?.delegated)
    return yield* new InvalidInput({ message: `That turn is a child's. Resume the session "${parent.session}".` })
  const [at, { position }] = [yield* Clock.currentTimeMillis, dead.entries.at(-1) ?? dead.start]
  return { kind: "resume", id: `${turn}.${position}`, session: id.session, via, turn, at } satisfies Work
})

export const resume = Effect.fnUntraced(function* (
  store: Store,
  inboxes: Inboxes,
  id: TapeId,
  { via, objection }: { readonly via: string | undefined; readonly objection: Objection | undefined }
) {
  if (yield* isLive(store, inboxes, id)) return false
  const { line, forked } = yield* Inbox.read(store, id)
  const left = line[0] ?? forked[0]
  const work = left ?? (yield* resumeOf(store, id, via))
  if (work === undefined) return false
  const message = objection?.(yield* recordedEnvelope(store, id, work))
  if (message !== undefined) return yield* new InvalidInput({ message })
  yield* left ? inboxes.wake(id) : inboxes.exclusively(id, inboxes.post(id, work))
  return true
})
