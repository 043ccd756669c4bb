/** What became of each tool call. The inspector's page uses this too, so it imports only types. */
import type { Entry, EntryOf } from "../Entry.ts"

type Ending = EntryOf<"tool_finished">

/** All that a tape says of one call. */
export interface CallRecord {
  readonly id: string
  readonly name: string
  /** The entry that first tells of it. */
  readonly from: Entry
  /** The arguments as the model wrote them. A call that code made has none. */
  readonly written: string | undefined
  /** Those of the attempt that last dealt with it. */
  guards: EntryOf<"turn_started">["guards"]
  started?: EntryOf<"tool_started">
  ended?: Pick<Ending, "position" | "at" | "status" | "content" | "stopped" | "replacedBy">
  /** When its tool was at work, over all attempts. A stretch that has not ended has no `to`. */
  readonly work: Array<{ readonly from: number; to?: number }>
  readonly asks: Array<{ readonly request: EntryOf<"approval_requested">; answer?: EntryOf<"approval_answered"> }>
  readonly children: Array<{ readonly start: EntryOf<"child_started">; end?: EntryOf<"child_ended"> }>
}

/** The calls among these entries, by id, in the order that they were made. */
export const callsIn = (entries: ReadonlyArray<Entry>): ReadonlyMap<string, CallRecord> => {
  const calls = new Map<string, CallRecord>()
  const asks = new Map<string, CallRecord["asks"][number]>()
  let guards: CallRecord["guards"]
  const callOf = (id: string, name: string, from: Entry, written?: string) => {
    const call: CallRecord = calls.get(id) ?? { id, name, from, written, guards, work: [], asks: [], children: [] }
    call.guards = guards
    calls.set(id, call)
    return call
  }
  for (const entry of entries) {
    if (entry.kind === "turn_started" || entry.kind === "turn_resumed") guards = entry.guards
    else if (entry.kind === "tool_started") callOf(entry.callId, entry.name, entry).started = entry
    else if (entry.kind === "tool_finished") callOf(entry.callId, entry.name, entry).ended = entry
    else if (entry.kind === "approval_requested" && entry.callId !== "") {
      const ask = { request: entry }
      asks.set(entry.id, ask)
      callOf(entry.callId, entry.name, entry).asks.push(ask)
    } else if (entry.kind === "approval_answered" && asks.has(entry.id)) asks.get(entry.id)!.answer = entry
    else if (entry.kind === "child_started") callOf(entry.callId, entry.agent, entry).children.push({ start: entry })
    else if (entry.kind === "child_ended") {
      const child = calls.get(entry.callId)?.children.findLast(({ start }) => start.session === entry.session)
      if (child) child.end = entry
    } else if (entry.kind === "message" && entry.message.role === "tool") {
      const { callId, content, name, status } = entry.message
      const { at, position, replacedBy, stopped } = entry
      callOf(callId, name, entry).ended = { position, at, status, content, stopped, replacedBy }
    } else if (entry.kind === "message" && entry.message.role === "assistant") {
      for (const part of entry.message.content) {
        if (part.type === "tool_call") callOf(part.id, part.name, entry, part.arguments)
      }
    }
  }
  noteWork(entries, calls)
  return calls
}

/** The call that an entry stops at work, by ending it or by making it wait. */
const restingAt = (entry: Entry) => {
  if (entry.kind === "message") return entry.message.role === "tool" ? entry.message.callId : undefined
  const isWait = entry.kind === "approval_requested" || (entry.kind === "child_ended" && entry.pending !== undefined)
  return isWait || entry.kind === "tool_finished" ? entry.callId : undefined
}

const noteWork = (entries: ReadonlyArray<Entry>, calls: ReadonlyMap<string, CallRecord>) => {
  const working = new Set<string>()
  /** By the id of its question: a call whose handler goes on when it has the answer. */
  const asking = new Map<string, string>()
  const begin = (id: string, from: number) => working.add(id) && calls.get(id)?.work.push({ from })
  const rest = (id: string | undefined, to: number) => {
    if (id !== undefined && working.delete(id)) calls.get(id)!.work.at(-1)!.to = to
  }
  for (const [index, entry] of entries.entries()) {
    rest(restingAt(entry), entry.at)
    if (entry.kind === "tool_started") {
      rest(entry.callId, entry.at)
      begin(entry.callId, entry.at)
    } else if (entry.kind === "approval_requested" && entry.handler === "running") asking.set(entry.id, entry.callId)
    else if (entry.kind === "approval_answered" && asking.has(entry.id)) begin(asking.get(entry.id)!, entry.at)
    else if (entry.kind === "turn_ended" || entry.kind === "turn_resumed" || entry.kind === "turn_started") {
      // If a process died, its last entry is the last that is known of its work.
      for (const id of working) rest(id, entry.kind === "turn_ended" ? entry.at : entries[index - 1]!.at)
      asking.clear()
    }
  }
}

/** The arguments that the guards saw, where they were recorded, and who had made them so. */
export const finalArguments = ({ asks, ended, started }: CallRecord) => {
  const records = [started, ended?.stopped, ...asks.map(({ request }) => request).toReversed()]
  return {
    arguments: records.find((each) => each?.arguments)?.arguments,
    rewrittenBy: records.find((each) => each?.rewrittenBy)?.rewrittenBy ?? []
  }
}

/** Each guard's verdict, in order. No guard is asked after a denial, nor about a call that has stopped earlier. */
export const verdictsOn = ({ asks, children, ended, guards, started }: CallRecord) => {
  const { askedBy = [], deniedBy } = ended?.stopped ?? {}
  if (started === undefined && asks.length === 0 && deniedBy === undefined) return []
  const asking = new Set([...asks.flatMap(({ request }) => request.guards), ...askedBy])
  const ofStart = guards?.child ?? []
  const isStart =
    children.some(({ start }) => start.delegated) ||
    ofStart.some((guard) => (guard === deniedBy || asking.has(guard)) && !guards?.tool?.includes(guard))
  const all = [...new Set([...(guards?.tool ?? []), ...(isStart ? ofStart : []), ...asking, deniedBy ?? []].flat())]
  return all.slice(0, deniedBy === undefined ? undefined : all.indexOf(deniedBy) + 1).map((guard) => {
    return { guard, verdict: guard === deniedBy ? "deny" : asking.has(guard) ? "ask" : "allow" } as const
  })
}
