/** From entries to the messages that a model sees. */
import { callsOf, type Message, type ToolCallPart, type ToolMessage } from "../core/Message.ts"
import type { Entry, EntryOf } from "./Entry.ts"

const lastAnchor = (entries: ReadonlyArray<Entry>) => entries.findLast((entry) => entry.kind === "anchor")

/** The entries from the last anchor on, or from the earlier position that it keeps from. */
export const sinceAnchor = (entries: ReadonlyArray<Entry>): Array<Entry> => {
  const anchor = lastAnchor(entries)
  if (anchor === undefined) return entries.slice()
  const from = Math.min(anchor.keepFrom ?? anchor.position, anchor.position)
  return entries.filter((entry) => entry.position >= from)
}

const summaryOf = (anchor: EntryOf<"anchor"> | undefined): Array<Message> =>
  anchor?.summary ? [{ role: "user", content: `Summary of the conversation so far:\n\n${anchor.summary}` }] : []

const unanswered = (call: ToolCallPart): ToolMessage => ({
  role: "tool",
  callId: call.id,
  name: call.name,
  status: "unknown",
  content: "No result was recorded for this call."
})

const gather = (entries: ReadonlyArray<Entry>): Array<Message> => {
  const messages = summaryOf(lastAnchor(entries))
  const slots = new Map<string, { readonly index: number; readonly call: ToolCallPart }>()
  const fillUnanswered = ({ index, call }: { index: number; call: ToolCallPart }) =>
    (messages[index] = unanswered(call))
  for (const entry of entries) {
    if (entry.kind !== "message") continue
    const { message } = entry
    if (message.role === "tool") {
      const slot = slots.get(message.callId)
      if (slot !== undefined) messages[slot.index] = message
      slots.delete(message.callId)
      continue
    }
    messages.push(message)
    if (message.role === "user") continue
    for (const call of callsOf(message)) {
      const shadowed = slots.get(call.id)
      if (shadowed !== undefined) fillUnanswered(shadowed)
      slots.set(call.id, { index: messages.push(message) - 1, call })
    }
  }
  slots.forEach(fillUnanswered)
  return messages
}

const gathered = new WeakMap<ReadonlyArray<Entry>, ReadonlyArray<Message>>()

/**
 * The conversation that the entries hold. Results are recorded as they finish, and stand here in call order, right
 * after their reply. Whatever a plugin has appended, each call has one result and each result has its call.
 */
export const messagesOf = (entries: ReadonlyArray<Entry>): ReadonlyArray<Message> => {
  const messages = gathered.get(entries) ?? Object.freeze(gather(entries))
  if (Object.isFrozen(entries)) gathered.set(entries, messages)
  return messages
}
