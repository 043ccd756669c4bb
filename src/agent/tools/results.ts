/** A call's result. Every call that a model makes gets exactly one, whatever becomes of its turn. */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { Content, type ToolStatus } from "../../core/Message.ts"
import type { Draft, Stopped } from "../../tape/Entry.ts"
import { LATE, type OpenCall } from "../../tape/turns.ts"
import { progressOf, type View } from "../View.ts"

export type Arguments = Readonly<Record<string, unknown>>

/** A tool call, as hooks and middleware get it. Its arguments are JSON, and are validated after the hooks. */
export interface ToolCallInput {
  readonly id: string
  readonly name: string
  readonly arguments: Arguments
}

/** The output of the `ToolCall` stage: how a call ended, or that it waits. The model sees `content`. */
export interface PathResult {
  readonly status: ToolStatus | "waiting"
  readonly content: Content
  /** What the handler failed with. It is not recorded. */
  readonly error?: unknown
}

/** The result of a call that has ended. */
export interface ToolResult extends PathResult {
  readonly status: ToolStatus
}

const asContent = Schema.decodeUnknownOption(Content, { onExcessProperty: "error" })

/** Text and content parts stand as they are. Anything else is written as JSON. */
export const toContent = (value: unknown): Content => {
  if (value === undefined) return "Done."
  if (typeof value === "string") return value
  const parts = Array.isArray(value) && value.length > 0 ? asContent(value) : Option.none()
  return Option.getOrElse(parts, () => JSON.stringify(value) ?? "Done.")
}

/** Who, other than its tool, has had a part in a call's result. */
export interface Authors {
  /** Who has kept the call from its tool. */
  stopped?: Stopped | undefined
  /** Who has made its result out of another, in the order that they did. */
  replacedBy?: Array<string> | undefined
}

/** Names whoever has made one result out of another, if the two differ. Middleware may have given anything. */
export const noteReplacement = (authors: Authors, by: string, was?: PathResult, is?: PathResult) => {
  if (was?.status !== is?.status || !isDeepStrictEqual(was?.content, is?.content)) (authors.replacedBy ??= []).push(by)
}

export const resultEntry = (
  { id, name, isLate }: OpenCall,
  { status, content }: ToolResult,
  { stopped, replacedBy }: Authors = {},
  pinned?: string
): Draft => ({
  kind: "message",
  message: { role: "tool", callId: id, name, status, content },
  ...(isLate && { source: LATE }),
  ...(stopped && { stopped }),
  ...(replacedBy && { replacedBy }),
  ...(pinned && { pinned })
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

export const TURN_FAILED = "The turn failed during this call. It may or may not have taken effect."

export const stoppedWaiting: ToolResult = { status: "cancelled", content: "The call was cancelled while it waited." }

/** The results that close a view's open calls. */
export const closing = (view: View, ifStarted: ToolResult): Array<Draft> =>
  view.openCalls.map((call) => {
    const progress = progressOf(view, call.id)
    if (progress === undefined) return resultEntry(call, neverStarted)
    if (progress.kind === "approval_requested" && progress.waitsFor) return resultEntry(call, stoppedWaiting)
    return resultEntry(call, hasStarted(view, call.id) ? ifStarted : neverApproved)
  })

const hasStarted = (view: View, callId: string) =>
  view.entries.some((entry) => entry.kind === "tool_started" && entry.callId === callId)
