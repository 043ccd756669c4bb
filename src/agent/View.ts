/** Where a turn stands. It is folded from the tape and nothing else, so the same loop resumes any turn. */
import type { Decision } from "../core/Decision.ts"
import { type AssistantMessage, callsOf, type Content, type ToolCallPart } from "../core/Message.ts"
import type { Entry } from "../tape/Entry.ts"

/** The last turn of a tape. */
export interface View {
  /** The session's entries, from the last anchor before this turn. */
  readonly history: ReadonlyArray<Entry>
  /** The turn's entries. */
  readonly entries: ReadonlyArray<Entry>
  /** What the user last said in it. */
  readonly prompt: Content | undefined
  /** The model's replies in it, one for each step. */
  readonly replies: ReadonlyArray<AssistantMessage>
  /** The calls that have no result yet. */
  readonly openCalls: ReadonlyArray<ToolCallPart>
  /** Whether the last thing said is a reply that calls no tool. */
  readonly isAnswered: boolean
  /** What a control tool has asked for since the last reply. */
  readonly requested: Decision | undefined
}

export const viewOf = (tape: ReadonlyArray<Entry>): View => {
  const entries = tape.slice(
    Math.max(
      0,
      tape.findLastIndex((entry) => entry.kind === "turn_started")
    )
  )
  const replies: Array<AssistantMessage> = []
  const open = new Map<string, ToolCallPart>()
  let prompt: Content | undefined
  let isAnswered = false
  let requested: Decision | undefined
  for (const entry of entries) {
    // Going on is the weakest request: it gives way to a sibling's.
    if (entry.kind === "decision" && (requested?.kind ?? "call_model") === "call_model") requested = entry.decision
    if (entry.kind !== "message") continue
    const { message } = entry
    if (message.role !== "tool") requested = undefined
    if (message.role === "tool") open.delete(message.callId)
    else if (message.role === "user") prompt = entry.source === undefined ? message.content : prompt
    else {
      replies.push(message)
      for (const call of callsOf(message)) open.set(call.id, call)
    }
    isAnswered = message.role === "assistant" && open.size === 0
  }
  return { history: tape, entries, prompt, replies, openCalls: [...open.values()], isAnswered, requested }
}

/** The recorded intent of a call, if its handler may have started. */
export const intentOf = (view: View, call: { readonly id: string }) =>
  view.entries.findLast((entry) => entry.kind === "tool_started" && entry.callId === call.id)
