/** Laws 2 and 3: a call has one result, and starts only when it may. */
import { isDeepStrictEqual } from "node:util"
import { callsOf } from "../../core/Message.ts"
import type { EntryOf } from "../Entry.ts"
import type { Law } from "./Law.ts"

export const oneResult: Law = (broken) => {
  const open = new Set<string>()
  const [finished, kept] = [new Set<string>(), new Set<string>()]
  return (entry) => {
    if (entry.kind === "turn_started") kept.clear()
    else if (entry.kind === "call_kept") (entry.continues ? open : kept).add(entry.call.id)
    else if (entry.kind === "model_call") {
      for (const id of open) broken(2, `The call "${id}" has no result before this model call.`)
      open.clear()
    } else if (entry.kind === "tool_finished") {
      if (finished.has(entry.callId)) broken(2, `The call "${entry.callId}" has a second result.`)
      finished.add(entry.callId)
    } else if (entry.kind === "message" && entry.message.role === "tool") {
      const { callId } = entry.message
      if (!open.delete(callId) && !kept.delete(callId))
        broken(2, `This result is for "${callId}", which is not an open call.`)
    } else if (entry.kind === "message" && entry.message.role === "assistant") {
      for (const { id } of callsOf(entry.message)) {
        if (open.has(id)) broken(2, `Two open calls have the id "${id}".`)
        open.add(id)
      }
    }
  }
}

export const startsOnce: Law = (broken) => {
  const spent = new Set<string>()
  const ended = new Set<string>()
  return (entry) => {
    if (entry.kind === "call_kept") ended.delete(entry.call.id)
    else if (entry.kind === "approval_requested" && entry.handler === "stopped") spent.delete(entry.callId)
    else if (entry.kind === "tool_finished") ended.add(entry.callId)
    else if (entry.kind === "message" && entry.message.role === "tool") ended.add(entry.message.callId)
    else if (entry.kind === "tool_started") {
      const { callId, repeatable } = entry
      if (ended.has(callId)) broken(3, `The call "${callId}" starts after its result.`)
      else if (spent.has(callId) && !repeatable) broken(3, `The call "${callId}" starts again, and is not repeatable.`)
      if (!repeatable) spent.add(callId)
    }
  }
}

export const startsAsApproved: Law = (broken) => {
  const asked = new Map<string, EntryOf<"approval_requested">>()
  const answers = new Map<string, boolean>()
  const kept = new Set<string>()
  return (entry) => {
    if (entry.kind === "call_kept") kept.add(entry.call.id)
    // What a kept call's child has asked, and been answered, is recorded again.
    else if (entry.kind === "child_ended" && kept.has(entry.callId))
      for (const { id } of entry.pending ?? []) answers.delete(id)
    else if (entry.kind === "approval_requested") {
      // A handler that waits has started, so its approval has been checked.
      if (entry.waitsFor === undefined) asked.set(entry.callId, entry)
      else asked.delete(entry.callId)
      answers.delete(entry.id)
    } else if (entry.kind === "approval_answered") {
      if (answers.has(entry.id)) broken(3, `The approval "${entry.id}" is answered twice.`)
      else answers.set(entry.id, entry.approved)
    } else if (entry.kind === "tool_started") {
      const request = asked.get(entry.callId)
      if (request === undefined) return
      const approved = answers.get(request.id)
      const call = `The call "${entry.callId}" starts`
      if (approved === undefined) broken(3, `${call} before its approval "${request.id}" is answered.`)
      else if (!approved) broken(3, `${call} after it was denied.`)
      else if (request.name !== entry.name || !isDeepStrictEqual(request.arguments, entry.arguments)) {
        broken(3, `${call} with another tool or other arguments than those approved.`)
      } else asked.delete(entry.callId)
    }
  }
}
