/** Where a turn stands. It is folded from the tape and nothing else, so the same loop resumes any turn. */
import type { Decision } from "../core/Decision.ts"
import { incremental } from "../core/data/incremental.ts"
import { type AssistantMessage, callsOf, type Content, type ToolCallPart } from "../core/Message.ts"
import type { Pending } from "../core/StreamEvent.ts"
import type { Entry } from "../tape/Entry.ts"
import { lastIndexOf } from "../tape/lastOf.ts"
import { approvalsOf, INTERRUPTED, lateCallIn, pendingIn } from "../tape/turns.ts"

/** A session's last turn, as policies, reminders and control tools see it. */
export interface View {
  /** The session's entries, from the last anchor before this turn. */
  readonly history: ReadonlyArray<Entry>
  /** The turn's entries. */
  readonly entries: ReadonlyArray<Entry>
  /** What the user last said in this turn. */
  readonly prompt: Content | undefined
  /** The model's replies in this turn, one for each step. */
  readonly replies: ReadonlyArray<AssistantMessage>
  /** The calls that have no result yet. */
  readonly openCalls: ReadonlyArray<ToolCallPart>
  /** The approvals and questions that the open calls, or their children, are waiting on. */
  readonly pending: ReadonlyArray<Pending>
  /** Whether the last thing said is a reply that calls no tool. */
  readonly isAnswered: boolean
  /** What a control tool has asked for since the last reply. */
  readonly requested: Decision | undefined
}

interface Folded {
  readonly replies: Array<AssistantMessage>
  readonly open: Map<string, ToolCallPart>
  prompt: Content | undefined
  isAnswered: boolean
  hasAsked: boolean
  requested: Decision | undefined
}

const fold = incremental<Entry, Folded>({
  start: () => ({
    replies: [],
    open: new Map(),
    prompt: undefined,
    isAnswered: false,
    hasAsked: false,
    requested: undefined
  }),
  add: (turn, entry) => {
    const { open, requested } = turn
    if (entry.kind === "approval_requested" || entry.kind === "child_ended") turn.hasAsked = true
    // Of a step's decisions the first stands, except that `call_model` gives way to any other.
    if (entry.kind === "decision" && (requested?.kind ?? "call_model") === "call_model") turn.requested = entry.decision
    if (entry.kind === "turn_ended" && entry.handedTo !== undefined) turn.requested = undefined
    if (entry.kind === "turn_ended" && entry.status === "waiting" && requested?.kind === "wait" && open.size === 0)
      turn.requested = undefined
    const late = lateCallIn(entry)
    if (late !== undefined) open.set(late.id, late)
    if (entry.kind !== "message" || entry.source === INTERRUPTED) return
    const { message } = entry
    if (message.role !== "tool") turn.requested = undefined
    if (message.role === "tool") open.delete(message.callId)
    else if (message.role === "user") turn.prompt = entry.source === undefined ? message.content : turn.prompt
    else {
      turn.replies.push(message)
      for (const call of callsOf(message)) open.set(call.id, call)
    }
    turn.isAnswered = message.role === "assistant" && open.size === 0
  }
})

export const viewOf = (history: ReadonlyArray<Entry>): View => {
  const entries = history.slice(Math.max(0, lastIndexOf(history, "turn_started")))
  const { hasAsked, isAnswered, open, prompt, replies, requested } = fold(entries)
  const pending = hasAsked ? pendingIn(entries) : []
  return {
    history,
    entries,
    prompt,
    replies: replies.slice(),
    openCalls: [...open.values()],
    pending,
    isAnswered,
    requested
  }
}

/** The open calls that can go on: all but those that wait, and have had no answer. */
export const runnableIn = ({ openCalls, entries }: View): ReadonlyArray<ToolCallPart> => {
  if (!fold(entries).hasAsked) return openCalls
  const approvals = approvalsOf(entries)
  return openCalls.filter(({ id }) => {
    const own = approvals.filter(({ callId }) => callId === id)
    return own.length === 0 || own.some(({ answer }) => answer !== undefined)
  })
}

/** Whether a call has asked a person, and has not finished acting on that. Such a call outlasts a failed attempt. */
export const isAsking = ({ entries }: View, id: string) => approvalsOf(entries).some(({ callId }) => callId === id)

/** The last thing recorded of a call on its way: that it asked for approval, or that its handler may have started. */
export const progressOf = (view: View, callId: string) => {
  for (let at = view.entries.length - 1; at >= 0; at--) {
    const entry = view.entries[at]!
    if ((entry.kind === "tool_started" || entry.kind === "approval_requested") && entry.callId === callId) {
      // A handler goes on running while the Approver has its question.
      if (entry.kind === "tool_started" || entry.handler !== "running") return entry
    }
    if (entry.kind === "model_call" && entry.purpose === undefined) break
  }
  return undefined
}

/** How often the loop has spoken for this reason. Each attempt has its own count, so that a retry gets further tries. */
export const timesSaid = ({ entries }: View, source: string) =>
  entries
    .slice(entries.findLastIndex(({ kind }) => kind === "turn_resumed") + 1)
    .filter((entry) => entry.kind === "message" && entry.source === source).length
