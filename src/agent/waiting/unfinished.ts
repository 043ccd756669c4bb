/** What a tape's last turn has left open, as the next writer finds it. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { nothingSpent } from "../../core/Spent.ts"
import type { Draft, Entry } from "../../tape/Entry.ts"
import { Forked } from "../../tape/operations/fork.ts"
import type { HeldTape } from "../../tape/Tape.ts"
import {
  approvalsOf,
  type Asked,
  asksIn,
  holderOf,
  keptIn,
  lastTurn,
  type OpenCall,
  type RecordedTurn
} from "../../tape/turns.ts"
import { cancelled, closing, outcomeUnknown, resultEntry, stoppedWaiting, type ToolResult } from "../tools/results.ts"
import { viewOf } from "../View.ts"
import { dropArrivals } from "./arrivals.ts"

/** Which waiting calls stay: none for a cancel, those that outlast messages for a person's, and all for a timer's. */
export type Keeping = "none" | "lasting" | "all"

const stillWaiting = (asks: ReadonlyArray<Asked>): ToolResult => ({
  status: "cancelled",
  content: `This call is set aside, and is still waiting: ${asks.map(({ pending }) => pending.reason).join("; ")}\nYou will be told its result. Do not make it again.`
})

/** What a call has asked and been answered, to be recorded again in the next turn, which has not spent on its child. */
const historyOf = (entries: ReadonlyArray<Entry>, callId: string) => {
  const own = entries.filter((entry) => "callId" in entry && entry.callId === callId)
  const ids = own.flatMap(asksIn)
  return entries.flatMap((entry): Array<Draft> => {
    if (entry.kind === "approval_answered") return ids.includes(entry.id) ? [entry] : []
    if (!own.includes(entry)) return []
    if (entry.kind === "child_ended") return [{ ...entry, spent: nothingSpent }]
    return entry.kind === "approval_requested" || entry.kind === "child_started" ? [entry] : []
  })
}

const isFork = Schema.is(Forked)

/** Whether a turn was copied from another session and has not gone on here. Its waits, and their timers, are that session's. */
const isInherited = (entries: ReadonlyArray<Entry>) =>
  entries.findLastIndex(isFork) > entries.findLastIndex(({ kind }) => kind === "turn_resumed")

/** The calls that stay, each with what it waits for. A child's session has no later turn to take them to. */
const callsToKeep = ({ start, entries }: RecordedTurn, calls: ReadonlyArray<OpenCall>, keeping: Keeping) => {
  if (keeping === "none" || start.parent !== undefined || calls.length === 0 || isInherited(entries)) return []
  const asked = approvalsOf(entries, keptIn(entries).keys())
  return calls.flatMap((call) => {
    const asks = asked.filter(({ callId }) => callId === call.id)
    // A handler that died while it asked must not start again, as it would in a turn that has no record of its start.
    const stays = ({ answer, pending, request }: Asked) =>
      !answer && request?.handler !== "running" && (keeping === "all" || pending.outlastsMessages)
    return asks.length > 0 && asks.every(stays) ? [{ call, asks }] : []
  })
}

/**
 * Closes what the last turn left open, whether it waits or its process died. It gives the entries that keep the calls
 * which stay, for the commit that starts the next turn. That turn `continues` the call with this id.
 */
export const closeLast = Effect.fnUntraced(function* (tape: HeldTape, keeping: Keeping, continues?: string) {
  const [turn, view] = [lastTurn(tape.entries), viewOf(tape.entries)]
  const kept = keptIn(turn?.entries ?? [])
  const earlier = [...kept.values()].map(({ call }): OpenCall => ({ ...call, isLate: true }))
  const stay = turn === undefined ? [] : callsToKeep(turn, [...view.openCalls, ...earlier], keeping)
  const goes = (call: OpenCall) => !stay.some((each) => each.call === call)

  yield* dropArrivals(
    tape,
    stay.flatMap(({ asks }) => asks)
  )
  const closed = [
    ...closing(
      { ...view, openCalls: view.openCalls.filter(goes) },
      turn?.end === undefined ? outcomeUnknown : cancelled
    ),
    ...earlier.filter(goes).map((call) => resultEntry(call, stoppedWaiting))
  ]
  if (turn !== undefined && turn.end === undefined)
    closed.push({ kind: "turn_ended", turn: turn.start.turn, status: "interrupted" })
  if (closed.length > 0) yield* tape.append(...closed)

  return stay.flatMap(({ call, asks }): Array<Draft> => {
    const { agent, handedFrom, caller, envelope, budget } = kept.get(call.id) ?? { ...turn!.start, ...holderOf(turn!) }
    return [
      ...(kept.has(call.id) ? [] : [resultEntry(call, stillWaiting(asks))]),
      {
        kind: "call_kept",
        call,
        agent,
        handedFrom,
        caller,
        envelope,
        budget,
        continues: call.id === continues || undefined
      },
      ...historyOf(turn!.entries, call.id)
    ]
  })
})
