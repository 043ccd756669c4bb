/** Where a turn stands. It is folded from the tape and nothing else, so the same loop resumes any turn. */
import { type AssistantMessage, callsOf, type Content, type ToolCallPart } from "../core/Message.ts"
import type { Entry } from "../tape/Entry.ts"

/** The last turn of a tape. */
export interface View {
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
  for (const entry of entries) {
    if (entry.kind !== "message") continue
    const { message } = entry
    if (message.role === "tool") open.delete(message.callId)
    else if (message.role === "user") prompt = entry.source === undefined ? message.content : prompt
    else {
      replies.push(message)
      for (const call of callsOf(message)) open.set(call.id, call)
    }
    isAnswered = message.role === "assistant" && open.size === 0
  }
  return { entries, prompt, replies, openCalls: [...open.values()], isAnswered }
}

/** The recorded intent of a call, if its handler may have started. */
export const intentOf = (view: View, call: ToolCallPart) =>
  view.entries.findLast((entry) => entry.kind === "tool_started" && entry.callId === call.id)
