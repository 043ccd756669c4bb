/**
 * Makes any list of messages one that providers accept. The loop's own histories pass unchanged; one that a hook
 * has trimmed or written may not.
 */
import { hash } from "node:crypto"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { incremental } from "../../core/data/incremental.ts"
import type { AssistantMessage, Message, ToolCallPart, ToolMessage, UserMessage } from "../../core/Message.ts"
import { callsOf } from "../../core/Message.ts"
import { sendable } from "./content.ts"

const NOTHING_SAID: UserMessage = { role: "user", content: "" }

const isSendableId = (id: string) => /^[\w-]{1,40}$/.test(id)

const callsIn = byIdentity((message: AssistantMessage) => {
  const calls = callsOf(message)
  return { calls, sendableIds: calls.every(({ id }) => isSendableId(id)) }
})

const asUserMessage = byIdentity(({ content, name }: ToolMessage): UserMessage => ({
  role: "user",
  content: [{ type: "text", text: `Result of an earlier call to ${name}:` }, ...sendable(content)]
}))

const noResult = ({ id, name }: ToolCallPart): ToolMessage => ({
  role: "tool",
  callId: id,
  name,
  status: "unknown",
  content: "No result was recorded."
})

/** Replaces ids that are malformed or `taken`. A new one depends only on the history before it, so it is stable. */
const withFreshIds = (message: AssistantMessage, taken: Set<string>): AssistantMessage => ({
  ...message,
  content: message.content.map((part) => {
    if (part.type !== "tool_call") return part
    const isFine = isSendableId(part.id) && !taken.has(part.id)
    const id = isFine ? part.id : hash("sha256", `${taken.size} ${part.id}`).slice(0, 9)
    taken.add(id)
    return { ...part, id, providerId: part.providerId ?? part.id }
  })
})

/** Adds a reply's ids to `taken` if they can all go as they are. */
const claimIds = (message: AssistantMessage, taken: Set<string>) => {
  const { calls, sendableIds } = callsIn(message)
  const isRepeat = ({ id }: ToolCallPart, at: number) => taken.has(id) || calls.findIndex((c) => c.id === id) < at
  if (!sendableIds || calls.some(isRepeat)) return false
  for (const { id } of calls) taken.add(id)
  return true
}

/** `due` holds the calls whose results must come next, in this order. */
const checked = incremental({
  start: () => ({ isSound: true, taken: new Set<string>(), due: new Array<ToolCallPart>() }),
  add: (state, message: Message) => {
    if (message.role === "tool") state.isSound &&= state.due.shift()?.id === message.callId
    else state.isSound &&= state.due.length === 0 && (message.role === "user" || claimIds(message, state.taken))
    if (message.role === "assistant") state.due = callsIn(message).calls.slice()
  }
})

/** Whether nothing needs to change, as with every history of the loop's own. */
const isWellFormed = (messages: ReadonlyArray<Message>) => {
  const { isSound, due } = checked(messages)
  return isSound && due.length === 0 && (messages.at(-1)?.role ?? "assistant") !== "assistant"
}

/**
 * Every call gets a distinct id and, directly after its message, one result. A result with no call becomes a user
 * message, and the history does not end with a reply. Messages that need no change keep their identity.
 */
export const wellFormed = (messages: ReadonlyArray<Message>): ReadonlyArray<Message> => {
  if (isWellFormed(messages)) return messages
  const out: Array<Message> = []
  const taken = new Set<string>()
  /** The last reply's calls as they were given, and where each one's result goes. */
  let open: Array<{ readonly given: string; readonly call: ToolCallPart; readonly at: number }> = []

  const close = () => {
    for (const { at, call } of open) out[at] = noResult(call)
  }

  for (const message of messages) {
    if (message.role === "user") out.push(message)
    else if (message.role === "assistant") {
      close()
      const given = callsIn(message).calls
      const sent = claimIds(message, taken) ? message : withFreshIds(message, taken)
      out.push(sent)
      open = callsIn(sent).calls.map((call, n) => ({ given: given[n]?.id ?? "", call, at: out.push(NOTHING_SAID) - 1 }))
    } else {
      const index = open.findIndex(({ given }) => given === message.callId)
      const [slot] = index < 0 ? [] : open.splice(index, 1)
      if (slot === undefined) out.push(asUserMessage(message))
      else out[slot.at] = slot.call.id === message.callId ? message : { ...message, callId: slot.call.id }
    }
  }
  close()
  if ((out.at(-1)?.role ?? "assistant") === "assistant") out.push(NOTHING_SAID)
  return out
}
