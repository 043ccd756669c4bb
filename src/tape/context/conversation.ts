/** From entries to the messages that a model sees. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import { incremental } from "../../core/data/incremental.ts"
import { callsOf, type Content, type Message, type ToolCallPart, type ToolMessage } from "../../core/Message.ts"
import type { Entry, EntryOf } from "../Entry.ts"
import { LATE } from "../turns.ts"
import { lastAnchor } from "./anchors.ts"
import { lastLeaving, leftBefore, movesAttachments, notedBefore } from "./oldAttachments.ts"
import { pinnedInWords } from "./pinned.ts"

const asUser = (content: Content): Message => Object.freeze({ role: "user", content })

const openingOf = byIdentity(({ summary, state, request, pinned = [] }: EntryOf<"anchor">) => {
  const handed = [
    ...(summary ? [`Summary of the conversation so far:\n\n${summary}`] : []),
    ...(state === undefined ? [] : [`State handed over:\n\n${JSON.stringify(state)}`]),
    ...pinned.map(pinnedInWords)
  ]
  return { handed: handed.map(asUser), request: request === undefined ? [] : [asUser(request.content)] }
})

const openingMessages = (anchor: EntryOf<"anchor"> | undefined, hidden: ReadonlySet<number | undefined>) => {
  if (anchor === undefined) return []
  const { handed, request } = openingOf(anchor)
  return [...(hidden.has(anchor.position) ? [] : handed), ...(hidden.has(anchor.request?.position) ? [] : request)]
}

const withheld = byIdentity((result: ToolMessage): ToolMessage => ({ ...result, content: "This result was hidden." }))

/** A provider takes one result for a call, and a kept call has had the one that says that it waits. */
const lateResult = byIdentity(({ name, status, content }: ToolMessage) => {
  const text = `This is not from the user. Your earlier call to ${name}, which was waiting, gave this (${status}):\n\n`
  return asUser(typeof content === "string" ? text + content : [{ type: "text", text }, ...content])
})

const unanswered = (call: ToolCallPart): ToolMessage => ({
  role: "tool",
  callId: call.id,
  name: call.name,
  status: "unknown",
  content: "No result was recorded for this call."
})

export interface Gathering {
  readonly hidden: ReadonlySet<number>
  /** The attachments before this position have left the context. */
  readonly left: number
  readonly messages: Array<Message>
  /** The calls that have no result yet, and where each one's goes. */
  readonly slots: Map<string, { readonly index: number; readonly call: ToolCallPart }>
}

/** The fold behind `messagesOf`. Until a call has its result, its reply stands in that place. */
export const conversation = {
  start: (entries): Gathering => {
    const hidden = new Set<number>()
    for (const entry of entries) if (entry.kind === "hidden") hidden.add(entry.target)
    const [anchor, left] = [lastAnchor(entries), leftBefore(lastLeaving(entries))]
    return { hidden, left, messages: openingMessages(anchor && notedBefore(left, anchor), hidden), slots: new Map() }
  },
  undoes: (entry) => entry.kind === "hidden" || entry.kind === "anchor" || movesAttachments(entry),
  add: ({ hidden, left, messages, slots }, entry) => {
    if (entry.kind !== "message") return
    const { message } = notedBefore(left, entry)
    if (message.role === "tool" && entry.source === LATE)
      return hidden.has(entry.position) || messages.push(lateResult(message))
    if (message.role === "tool") {
      const slot = slots.get(message.callId)
      if (slot !== undefined) messages[slot.index] = hidden.has(entry.position) ? withheld(message) : message
      return slots.delete(message.callId)
    }
    if (hidden.has(entry.position)) return
    messages.push(message)
    if (message.role === "user") return
    for (const call of callsOf(message)) {
      const shadowed = slots.get(call.id)
      if (shadowed !== undefined) messages[shadowed.index] = unanswered(shadowed.call)
      slots.set(call.id, { index: messages.push(message) - 1, call })
    }
  }
} satisfies Parameters<typeof incremental<Entry, Gathering>>[0]

const gathering = incremental<Entry, Gathering>(conversation)

const gather = (entries: ReadonlyArray<Entry>): Array<Message> => {
  const { messages, slots } = gathering(entries)
  const whole = messages.slice()
  for (const { index, call } of slots.values()) whole[index] = unanswered(call)
  return whole
}

const gathered = new WeakMap<ReadonlyArray<Entry>, ReadonlyArray<Message>>()

/**
 * Returns the conversation that a tape's entries hold. Tool results are put in call order, right after their reply,
 * although they are recorded as they finish. Whatever a plugin has appended, each call has one result and each result
 * has its call: a hidden reply takes its results with it, and a hidden result leaves a note.
 */
export const messagesOf = (entries: ReadonlyArray<Entry>): ReadonlyArray<Message> => {
  const messages = gathered.get(entries) ?? Object.freeze(gather(entries))
  if (Object.isFrozen(entries)) gathered.set(entries, messages)
  return messages
}
