/** The timers and waits of a run, and whether each went off once and in its time. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Kept } from "../../session/timers.ts"
import { Turn } from "../../stage/Turn.ts"
import type { Awaited, Entry } from "../../tape/Entry.ts"
import { ownerOfShelf } from "../../tape/siblings.ts"
import { DUE, dueOf, tapeKey } from "../../tape/store/storeRules.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { approvalsOf, FINISHING, keptIn, lastTurn, LATE } from "../../tape/turns.ts"
import type { Run, RunTape, RunTimer } from "../Run.ts"

/** A pause ends early once this many timers have been set in it, since a schedule would fire for ever. */
const MOST_IN_PAUSE = 4

/** Notes the timers that the store accepts, and those that are withdrawn. */
export const makeTimerLog = () => {
  const timers: Array<RunTimer> = []
  const watchers = new Set<() => void>()
  const of = (shelf: TapeId) => timers.filter((each) => tapeKey(each) === tapeKey(ownerOfShelf(shelf) ?? shelf))
  return {
    timers,
    stored(shelf: TapeId, key: string, data: unknown) {
      const id = ownerOfShelf(shelf)
      if (id === undefined || !key.startsWith(DUE)) return
      const { name, message, recurs, ends } = data as Kept // Only timers are on a shelf under such a key.
      if (ends) return
      for (const each of of(shelf)) if (each.name === name && each.id !== message.id) each.isWithdrawn = true
      timers.push({ ...id, key, name, id: message.id, due: dueOf(key), missed: recurs?.missed })
      for (const watch of watchers) watch()
    },
    /** A timer that a turn takes off the shelf has been removed. One that the router takes must have fired. */
    taking(shelf: TapeId, keys: ReadonlyArray<string> = []) {
      if (Context.getOrUndefined(Fiber.getCurrent()?.context ?? Context.empty(), Turn) === undefined) return
      for (const each of of(shelf)) if (keys.includes(each.key)) each.isWithdrawn = true
    },
    /** Ends when enough timers have been set. */
    enough: Effect.callback<void>((resume) => {
      const most = timers.length + MOST_IN_PAUSE
      const watch = () => {
        if (timers.length >= most) resume(Effect.void)
      }
      watchers.add(watch)
      return Effect.sync(() => watchers.delete(watch))
    })
  }
}
export type TimerLog = ReturnType<typeof makeTimerLog>

/** All that a tape's calls and their children have asked or waited for. */
export const askedIn = (entries: ReadonlyArray<Entry>) =>
  entries.flatMap((entry): ReadonlyArray<Awaited> =>
    entry.kind === "approval_requested" ? [entry] : entry.kind === "child_ended" ? (entry.pending ?? []) : []
  )

const iso = (time: number) => new Date(time).toISOString()

const timerFault = ({ tapes, timers = [], logs, calmAt = -Infinity }: Run, timer: RunTimer) => {
  const { name, session, due, missed, isWithdrawn } = timer
  const entries = tapes.find((tape) => tapeKey(tape) === tapeKey(timer))?.entries ?? []
  const key = missed ? `${name}@${iso(due)}` : timer.id
  const what = `The timer "${name}" of session "${session}", due at ${iso(due)},`
  const turns = entries.filter((entry) => entry.kind === "turn_started" && entry.key === key)
  const ends = entries.filter((entry) => "key" in entry && entry.key === `message:${key}`)
  const early = [...turns, ...ends].find(({ at }) => at < due)
  if (early) return `${what} fired early, at ${iso(early.at)}.`
  if (turns.length > 1 || ends.length > 1) return `${what} fired more than once.`
  // No timer fires while the session's answer waits for approval.
  const isHeld = approvalsOf(lastTurn(entries)?.entries ?? []).some(({ callId }) => callId === FINISHING)
  if (due > calmAt || isWithdrawn || isHeld) return undefined
  if (missed && !timers.some((each) => each.id === timer.id && each.due > due)) return `${what} was not set again.`
  const isSkipped = missed === "skip" || logs.some((line) => line.includes(name) && line.includes("skips a firing"))
  return ends.length === 0 && !(missed && isSkipped) ? `${what} never fired.` : undefined
}

const waitFault = ({ calmAt = -Infinity, scenario }: Run, { session, entries }: RunTape) => {
  const sent = scenario.turns.flatMap(({ events = [] }) => events.map(({ payload }) => JSON.stringify(payload ?? null)))
  const requests = askedIn(entries)
  const takers = new Map<string, string>()
  const late = new Set<string>()
  for (const entry of entries) {
    if (entry.kind === "message" && entry.source === LATE && entry.message.role === "tool") {
      if (late.has(entry.message.callId)) return `A call to "${entry.message.name}" has two late results.`
      late.add(entry.message.callId)
    }
    if (entry.kind === "call_kept") late.delete(entry.call.id)
    if (entry.kind !== "approval_answered") continue
    const { name, until = Infinity, waitsFor } = requests.find(({ id }) => id === entry.id) ?? {}
    if (waitsFor && !entry.approved && entry.at < until)
      return `The wait of "${name}" ended early, at ${iso(entry.at)}.`
    if (!waitsFor?.event || !sent.includes(entry.reply ?? "")) continue
    const event = `"${waitsFor.event}" with ${entry.reply}`
    if ((takers.get(event) ?? entry.id) !== entry.id) return `The event ${event} ended two waits.`
    takers.set(event, entry.id)
  }

  // A child that its parent waits for goes on only through that parent.
  const turn = lastTurn(entries)
  if (turn === undefined || (turn.start.parent && !turn.start.parent.background)) return undefined
  const kept = keptIn(turn.entries)
  const overdue = approvalsOf(turn.entries, kept.keys()).find(
    ({ callId, pending: { waitsFor, until = Infinity } }) =>
      waitsFor && until <= calmAt && (kept.has(callId) || turn.end?.status === "waiting")
  )
  return overdue && `"${overdue.pending.name}" of session "${session}" still waits, though its time is up.`
}

const reportFault = ({ tapes, scenario, calmAt }: Run, { entries }: RunTape) => {
  const { start, end } = lastTurn(entries) ?? {}
  if (!start?.parent?.background) return undefined
  const { session, callId } = start.parent
  const { length } = (tapes.find((tape) => tape.session === session)?.entries ?? []).filter(
    (entry) => entry.kind !== "turn_started" && "key" in entry && entry.key?.includes(`:report-${callId}`)
  )
  const isOwed = calmAt !== undefined && end?.status === "done" && !scenario.turns.some(({ cancel }) => cancel)
  return length > 1 || (isOwed && length === 0) ? `The report of "${start.agent}" came ${length} times.` : undefined
}

/** The first way in which something due came early, twice or never. */
export const dueFault = (run: Run) =>
  [
    ...(run.timers ?? []).map((timer) => timerFault(run, timer)),
    ...run.tapes.flatMap((tape) => [waitFault(run, tape), reportFault(run, tape)])
  ].find(Boolean)
