/** What a turn's entries say of it. */
import { callsOf, textOf, type ToolCallPart } from "../core/Message.ts"
import type { Charge } from "../core/Spent.ts"
import type { Pending } from "../core/StreamEvent.ts"
import type { Awaited, Entry, EntryOf } from "./Entry.ts"

/** One turn, over all its attempts. */
export interface RecordedTurn {
  readonly start: EntryOf<"turn_started">
  /** From its start to the next turn's. */
  readonly entries: ReadonlyArray<Entry>
  /** How its last attempt ended. With none, it is running or its process died. */
  readonly end: EntryOf<"turn_ended"> | undefined
}

/** The last turn that starts among these entries. */
export const lastTurn = (tape: ReadonlyArray<Entry>): RecordedTurn | undefined => {
  const at = tape.findLastIndex((entry) => entry.kind === "turn_started")
  const start = tape[at]
  if (start?.kind !== "turn_started") return undefined
  const entries = tape.slice(at)
  const last = entries.findLast((entry) => entry.kind === "turn_ended" || entry.kind === "turn_resumed")
  return { start, entries, end: last?.kind === "turn_ended" ? last : undefined }
}

/** What the user last said, unless that is hidden. */
export const promptOf = (entries: ReadonlyArray<Entry>) => {
  const last = entries.findLast((entry) => entry.kind === "message" && entry.message.role === "user" && !entry.source)
  if (last?.kind !== "message" || last.message.role !== "user") return undefined
  const isHidden = entries.some((entry) => entry.kind === "hidden" && entry.target === last.position)
  return isHidden ? undefined : { position: last.position, content: last.message.content }
}

/** A call with no result. It `isLate` if an earlier turn made it. */
export type OpenCall = ToolCallPart & { readonly isLate?: true }

/** The `source` of a message that records a command which the user ran between turns. */
export const USER_COMMAND = "command"

/** The `source` of the message, between turns, that tells the model what a rewind has not undone. */
export const NOT_UNDONE = "rewind"

/** @internal The built-in tools that change only the tape, where a rewind reaches. */
export const TAPE_TOOLS: ReadonlyArray<string> = ["todo.write", "tape.handoff"]

/** The `source` of a late call's result, which the model reads as a message of its own. */
export const LATE = "late"

/** The call that an entry opens again, if it does. */
export const lateCallIn = (entry: Entry): OpenCall | undefined =>
  entry.kind === "call_kept" && entry.continues ? { ...entry.call, isLate: true } : undefined

/** The calls that have no result, by id, each with the position of the entry that made it. */
export const openCallsOf = (entries: ReadonlyArray<Entry>) => {
  const open = new Map<string, { readonly call: OpenCall; readonly position: number }>()
  for (const entry of entries) {
    const [late, { position }] = [lateCallIn(entry), entry]
    if (late !== undefined) open.set(late.id, { call: late, position })
    if (entry.kind !== "message") continue
    const { message } = entry
    if (message.role === "tool") open.delete(message.callId)
    else if (message.role === "assistant") for (const call of callsOf(message)) open.set(call.id, { call, position })
  }
  return open
}

/** The calls of earlier turns that go on waiting beside this turn, by id. */
export const keptIn = (entries: ReadonlyArray<Entry>) => {
  const kept = new Map<string, EntryOf<"call_kept">>()
  for (const entry of entries) {
    if (entry.kind === "call_kept" && !entry.continues) kept.set(entry.call.id, entry)
    else if (entry.kind === "message" && entry.message.role === "tool") kept.delete(entry.message.callId)
  }
  return kept
}

/** The session of the child that is a call's own work, once started. A guard or a hook may run others in that call. */
export const delegateOf = (entries: ReadonlyArray<Entry>, callId: string) =>
  entries.filter((entry) => entry.kind === "child_started").find((each) => each.callId === callId && each.delegated)
    ?.session

/** The `callId` of a request to approve a turn's answer. */
export const FINISHING = ""

/** The name of the `event` entry that records a rewind. Its data has the `turn`, and the position that it is `from`. */
export const REWOUND = "tape.rewound"

export const isRewind = (entry: Entry) => entry.kind === "event" && entry.name === REWOUND

/** Given a tape's entries, returns a function that says whether a rewind has taken back the entry at a position. */
export const rewoundIn = (entries: ReadonlyArray<Entry>): ((position: number) => boolean) => {
  const gone = entries.flatMap((entry) =>
    entry.kind === "event" && entry.name === REWOUND
      ? [[(entry.data as { from: number }).from, entry.position] as const]
      : []
  )
  return (position) => gone.some(([from, to]) => from <= position && position < to)
}

/** Something that a call, or the child that it started, waits for. */
export interface Asked {
  readonly callId: string
  readonly pending: Awaited
  /** The request, where it is this tape's own. */
  readonly request?: EntryOf<"approval_requested">
  answer?: EntryOf<"approval_answered">
}

const ownAsk = (request: EntryOf<"approval_requested">): Asked => {
  const { at: _at, position: _position, kind: _kind, guards: _guards, rewrittenBy: _by, callId, ...pending } = request
  return { callId, request, pending }
}

/** What each open call, or the answer, last asked for and has not acted on, with the answers that have come. */
export const approvalsOf = (entries: ReadonlyArray<Entry>, kept: Iterable<string> = []): Array<Asked> => {
  const asked = new Map<string, ReadonlyArray<Asked>>()
  for (const entry of entries) {
    if (entry.kind === "approval_requested") asked.set(entry.callId, [ownAsk(entry)])
    // A child's asks stand while it runs again: it may act on one answer, and go on waiting for another.
    else if (entry.kind === "tool_started" && asked.get(entry.callId)?.[0]?.request) asked.delete(entry.callId)
    else if (entry.kind === "child_ended" && entry.pending !== undefined) {
      const { callId } = entry
      asked.set(
        callId,
        entry.pending.map((pending) => ({ callId, pending }))
      )
    } else if (entry.kind === "message" || isRewind(entry) || (entry.kind === "turn_ended" && entry.status === "done"))
      asked.delete(FINISHING)
    else if (entry.kind === "approval_answered") {
      for (const each of [...asked.values()].flat()) if (each.pending.id === entry.id) each.answer = entry
    }
  }
  if (asked.size === 0) return []
  return [...openCallsOf(entries).keys(), FINISHING, ...kept].flatMap((callId) => asked.get(callId) ?? [])
}

const unanswered = (asks: ReadonlyArray<Asked>) => asks.flatMap(({ answer, pending }) => (answer ? [] : [pending]))

export const isForPerson = ({ waitsFor }: Awaited) => waitsFor === undefined

/** All that a turn's own calls wait for. */
export const awaitedIn = (entries: ReadonlyArray<Entry>): Array<Awaited> => unanswered(approvalsOf(entries))

/** The same, with what the calls that are kept from earlier turns wait for. */
export const awaitedOrKeptIn = (entries: ReadonlyArray<Entry>): Array<Awaited> =>
  unanswered(approvalsOf(entries, keptIn(entries).keys()))

/** Returns the calls in a tape's entries that still wait for a person. */
export const pendingIn = (entries: ReadonlyArray<Entry>): Array<Pending> => awaitedIn(entries).filter(isForPerson)

/** The ids of what an entry asks of a person. */
export const asksIn = (entry: Entry): Array<string> =>
  entry.kind === "approval_requested"
    ? [entry.id]
    : entry.kind === "child_ended"
      ? (entry.pending ?? []).map(({ id }) => id)
      : []

/** The text of the last reply. */
export const repliedIn = (entries: ReadonlyArray<Entry>): string => {
  return textOf(entries.findLast(isReply)?.message.content ?? "")
}

/** What a model call was charged for: each discarded reply, and its own unless it failed with none. */
export const chargesOf = (call: EntryOf<"model_call">): Array<Charge> => [
  ...(call.retries ?? []).flatMap(({ charge }) => charge ?? []),
  ...(call.error === undefined || call.usage.inputTokens !== null ? [call] : [])
]

/** The `source` of a message that asks the model to go on with a reply that was cut off. */
export const CUT_OFF = "cut-off"

/** The `source` of what is kept of a reply that was interrupted, and of the note after it that tells the model so. */
export const INTERRUPTED = "interrupted"

/** Whether an entry is a whole reply. One that was interrupted is neither a step nor an answer. */
export const isReply = (entry: Entry): entry is EntryOf<"message"> =>
  entry.kind === "message" && entry.message.role === "assistant" && entry.source !== INTERRUPTED

/** Whether an entry ends an attempt with something to send. */
export const hasReply = (entry: Entry | undefined) =>
  entry?.kind === "turn_ended" && (entry.status === "done" || entry.status === "waiting")

/** Agents, from the one that a message was sent to, to the one that has the conversation. */
export type Route = ReadonlyArray<string>

/** An agent that has had the conversation before takes it back, with the rights that it had then. */
export const handedOn = (route: Route, agent: string): Route =>
  route.includes(agent) ? route.slice(0, route.indexOf(agent) + 1) : [...route, agent]

/** Who has a turn now, and who handed it to them. */
export const holderOf = ({ start, entries }: RecordedTurn) =>
  holderAt(
    entries.reduce<Route>(
      (route, entry) => (entry.kind === "turn_ended" && entry.handedTo ? handedOn(route, entry.handedTo) : route),
      [...(start.handedFrom ?? []), start.agent]
    )
  )

export const holderAt = (route: Route) => ({
  agent: route.at(-1)!,
  handedFrom: route.length > 1 ? route.slice(0, -1) : undefined
})
export type Holder = ReturnType<typeof holderAt>

/** The tool calls that an entry asks for. Only a model's reply has any. */
export const callsAskedIn = (entry: Entry) =>
  entry.kind === "message" && entry.message.role === "assistant" ? callsOf(entry.message) : []

/**
 * The arguments of each call by its id, as a model wrote them in a reply that is not hidden. Those that a tool started
 * with may hold a secret that code has added, so they are not for a model to read.
 *
 * @internal
 */
export const argumentsAskedIn = (entries: ReadonlyArray<Entry>): ReadonlyMap<string, string> => {
  const hidden = new Set(entries.map((entry) => entry.kind === "hidden" && entry.target))
  const calls = entries.filter(({ position }) => !hidden.has(position)).flatMap(callsAskedIn)
  return new Map(calls.map((call) => [call.id, call.arguments]))
}
