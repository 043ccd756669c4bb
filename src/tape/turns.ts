/** What a turn's entries say of it. */
import { callsOf, textOf, type ToolCallPart } from "../core/Message.ts"
import type { Pending } from "../core/StreamEvent.ts"
import { addUsage, noUsage, type Usage } from "../core/Usage.ts"
import type { Entry, EntryOf } from "./Entry.ts"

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

/** The calls that have no result, by id, each with the position of the reply that made it. */
export const openCallsOf = (entries: ReadonlyArray<Entry>) => {
  const open = new Map<string, { readonly call: ToolCallPart; readonly position: number }>()
  for (const entry of entries) {
    if (entry.kind !== "message") continue
    const { message, position } = entry
    if (message.role === "tool") open.delete(message.callId)
    else if (message.role === "assistant") for (const call of callsOf(message)) open.set(call.id, { call, position })
  }
  return open
}

/** The `callId` of a request to approve a turn's answer. */
export const FINISHING = ""

/** The last approval that each open call, or the answer, asked for and has not acted on, with its answer if it has one. */
export const approvalsOf = (entries: ReadonlyArray<Entry>) => {
  const asked = new Map<string, { request: EntryOf<"approval_requested">; answer?: EntryOf<"approval_answered"> }>()
  for (const entry of entries) {
    if (entry.kind === "approval_requested") asked.set(entry.callId, { request: entry })
    else if (entry.kind === "tool_started") asked.delete(entry.callId)
    else if (entry.kind === "message" || (entry.kind === "turn_ended" && entry.status === "done"))
      asked.delete(FINISHING)
    else if (entry.kind === "approval_answered") {
      for (const approval of asked.values()) if (approval.request.id === entry.id) approval.answer = entry
    }
  }
  if (asked.size === 0) return []
  return [...openCallsOf(entries).keys(), FINISHING].flatMap((callId) => asked.get(callId) ?? [])
}

/** The calls that wait for a person. */
export const pendingIn = (entries: ReadonlyArray<Entry>): Array<Pending> =>
  approvalsOf(entries)
    .filter(({ answer }) => answer === undefined)
    .map(({ request }) => ({
      id: request.id,
      name: request.name,
      arguments: request.arguments,
      reason: request.reason
    }))

/** The text of the last reply. */
export const repliedIn = (entries: ReadonlyArray<Entry>): string => {
  const last = entries.findLast((entry) => entry.kind === "message" && entry.message.role === "assistant")
  return last?.kind === "message" ? textOf(last.message.content) : ""
}

/** The usage of the model calls that succeeded. */
export const usageOf = (entries: ReadonlyArray<Entry>): Usage =>
  entries.reduce(
    (sum, entry) => (entry.kind === "model_call" && entry.error === undefined ? addUsage(sum, entry.usage) : sum),
    noUsage
  )
