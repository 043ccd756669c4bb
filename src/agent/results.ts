/** Every call that a model makes gets exactly one result, whatever becomes of its turn. */
import type { ToolCallPart } from "../core/Message.ts"
import type { ToolResult } from "../stage/ToolCall.ts"
import type { Draft, Stopped } from "../tape/Entry.ts"
import { progressOf, type View } from "./View.ts"

export const resultEntry = ({ id, name }: ToolCallPart, { status, content }: ToolResult, stopped?: Stopped): Draft => ({
  kind: "message",
  message: { role: "tool", callId: id, name, status, content },
  ...(stopped && { stopped })
})

const neverStarted: ToolResult = {
  status: "cancelled",
  content: "The call was cancelled before it started. The tool did not run."
}

/** For a call that was running when its turn was stopped. */
export const cancelled: ToolResult = {
  status: "cancelled",
  content: "The call was cancelled while it ran. It may have partly taken effect."
}

/** For a call that started, and that nobody saw end. */
export const outcomeUnknown: ToolResult = {
  status: "unknown",
  content: "Outcome unknown: the tool started, and no result was recorded. Check before running it again."
}

const neverApproved: ToolResult = {
  status: "cancelled",
  content:
    "The call was waiting for a person's approval, and the conversation went on without it. The tool did not run."
}

/** The results that close a view's open calls. */
export const closing = (view: View, ifStarted: ToolResult): Array<Draft> =>
  view.openCalls.map((call) => {
    const progress = progressOf(view, call.id)
    if (progress === undefined) return resultEntry(call, neverStarted)
    return resultEntry(call, hasStarted(view, call.id) ? ifStarted : neverApproved)
  })

const hasStarted = (view: View, callId: string) =>
  view.entries.some((entry) => entry.kind === "tool_started" && entry.callId === callId)
