/** What has come for the calls that wait: a person's answer, an event, or the end of their time. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type { Awaited, Entry } from "../../tape/Entry.ts"
import type { Store } from "../../tape/siblings.ts"
import { type HeldTape, readHeld } from "../../tape/Tape.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { approvalsOf, type Asked, asksIn, awaitedIn, awaitedOrKeptIn, keptIn, lastTurn } from "../../tape/turns.ts"
import { answerKey, answersIn, type Approval, enqueueAnswer, expired } from "../tools/answers.ts"
import { eventsOf } from "./events.ts"

/** By the id of what waits: its answer, and the inbox key that has it. An event beats the end of the time. */
const arrivalsFor = Effect.fnUntraced(function* (store: Store, id: TapeId, awaited: ReadonlyArray<Awaited>) {
  const now = yield* Clock.currentTimeMillis
  for (const each of awaited) if ((each.until ?? Infinity) <= now) yield* enqueueAnswer(store, id, each.id, expired)
  const answers = answersIn(yield* store.inbox(id, { only: answerKey("") }))
  const events = awaited.some(({ waitsFor }) => waitsFor?.event) ? yield* eventsOf(store, id) : []
  const arrived = new Map<string, { readonly key: string; readonly approval: Approval }>()
  for (const { id, waitsFor } of awaited) {
    const at = events.findIndex(({ event }) => event === waitsFor?.event)
    const [event] = at < 0 ? [] : events.splice(at, 1)
    const { key, approval } = event
      ? { key: event.key, approval: { approved: true, reply: event.payload } }
      : (answers.find((each) => each.id === id) ?? {})
    if (key !== undefined && approval !== undefined) arrived.set(id, { key, approval })
  }
  return { arrived, answers }
})

/** What the calls that are kept from earlier turns wait for. */
const keptAsks = (entries: ReadonlyArray<Entry>) => {
  const kept = keptIn(entries)
  return approvalsOf(entries, kept.keys()).filter(({ callId }) => kept.has(callId))
}

/**
 * Moves what has arrived for the last turn's calls onto the tape, and says whether there was any. An answer for a kept
 * call stays in the inbox, and one for a call that no longer waits is recorded as dropped.
 */
export const takeArrivals = (tape: HeldTape) => {
  const entries = lastTurn(tape.entries)?.entries ?? []
  return sortArrivals(tape, entries, awaitedIn(entries), keptAsks(entries))
}

/** For a turn that is being closed: drops the answers that have come, except those for the calls that stay. */
export const dropArrivals = (tape: HeldTape, staying: ReadonlyArray<Asked>) =>
  sortArrivals(tape, lastTurn(tape.entries)?.entries ?? [], [], staying)

const sortArrivals = Effect.fnUntraced(function* (
  tape: HeldTape,
  entries: ReadonlyArray<Entry>,
  awaited: ReadonlyArray<Awaited>,
  staying: ReadonlyArray<Asked>
) {
  if (!entries.some((entry) => asksIn(entry).length > 0)) return false
  const { arrived, answers } = yield* arrivalsFor(tape.store, tape.id, awaited)
  const stay = staying.map(({ pending }) => pending.id)
  for (const [id, { key, approval }] of arrived) tape.defer({ kind: "approval_answered", id, ...approval }, key)
  for (const { id, key } of answers) {
    if (arrived.get(id)?.key !== key && !stay.includes(id))
      tape.defer({ kind: "dropped", key, reason: "The call was no longer waiting." }, key)
  }
  yield* tape.append()
  return arrived.size > 0
})

/** The id of a wait or an ask whose answer has come, and is not yet on the tape. */
export const nextArrival = (store: Store, id: TapeId, entries: ReadonlyArray<Entry>) =>
  Effect.map(arrivalsFor(store, id, awaitedOrKeptIn(entries)), ({ arrived }) => [...arrived.keys()][0])

/** A kept call that can go on now: the one that asked under `wanted`, or else any. */
export const keptCallDue = Effect.fnUntraced(function* (
  store: Store,
  id: TapeId,
  entries: ReadonlyArray<Entry>,
  wanted: string | undefined
) {
  const asks = keptAsks(entries)
  if (asks.length === 0 || awaitedIn(entries).some(({ id }) => id === wanted)) return undefined
  const { arrived } = yield* arrivalsFor(
    store,
    id,
    asks.map(({ pending }) => pending)
  )
  const due = asks.filter(({ pending }) => arrived.has(pending.id))
  const chosen = due.find(({ pending }) => pending.id === wanted) ?? due[0]
  return chosen && keptIn(entries).get(chosen.callId)
})

/** The envelope of what a resume would carry on: a kept call that is due, or else the last turn. */
export const resumedEnvelope = Effect.fnUntraced(function* (store: Store, id: TapeId, wanted?: string) {
  const turn = lastTurn(yield* readHeld(store, id))
  return (turn && ((yield* keptCallDue(store, id, turn.entries, wanted)) ?? turn.start).envelope) ?? {}
})
