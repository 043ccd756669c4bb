/** Work that a dead process left: how it is found, and how it is carried on. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { answerKey } from "../agent/tools/answers.ts"
import { untakenEvents } from "../agent/waiting/events.ts"
import { InvalidInput } from "../core/Errors.ts"
import { asItem, enqueue, Inbox, recordedEnvelope, type Work } from "../session/Inbox.ts"
import type { Inboxes, Objection } from "../session/Sessions.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn, type RecordedTurn } from "../tape/turns.ts"
import { withWork } from "./health.ts"
import { isHeld, isLive } from "./queue.ts"

/** The sessions that an earlier process left with work, each with the channels that the work came through. */
export const unfinishedWork = Effect.fnUntraced(function* (store: Store, namespace: string | undefined) {
  const workOf = Effect.fnUntraced(function* (id: TapeId) {
    const stored = yield* store.inbox(id, { only: answerKey("") })
    const resumes = stored.flatMap(({ data }) =>
      Predicate.hasProperty(data, "resume") ? Option.toArray(asItem(data.resume)) : []
    )
    for (const resume of resumes) yield* enqueue(store, id, resume)
    for (const wakes of yield* untakenEvents(store, id))
      yield* enqueue(store, id, { kind: "resume", id: wakes, session: id.session })
    const { items } = yield* Inbox.read(store, id)
    return items.length > 0 ? [{ id, vias: items.flatMap(({ via }) => via ?? []) }] : []
  })
  const found = yield* Effect.forEach(yield* withWork(store, namespace), (id) =>
    Effect.catch(workOf(id), ({ message }) => Effect.as(Effect.logWarning(message), []))
  )
  return found.flat()
})

/** Whether the session's last turn has no end and no process. One that has ended since it was read has written more. */
export const isDead = Effect.fnUntraced(function* (store: Store, id: TapeId, { start, entries, end }: RecordedTurn) {
  if (end !== undefined || (yield* isHeld(store, id))) return false
  return (yield* store.read(id, { from: (entries.at(-1) ?? start).position + 1, limit: 1 })).length === 0
})

/** A turn that a program began has nothing in the inbox, so this makes the work that carries it on. */
const resumeOf = Effect.fnUntraced(function* (store: Store, id: TapeId, via: string | undefined) {
  const dead = lastTurn(yield* readHeld(store, id))
  if (dead === undefined || !(yield* isDead(store, id, dead))) return undefined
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
