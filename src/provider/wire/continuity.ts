/**
 * Makes each request extend the one before it on the wire. Prompt caches need that, and so do models that bind their
 * reasoning to everything before it. What this has to remember is kept on each reply, as its `basis`.
 */
import { createHash, hash } from "node:crypto"
import { isDeepStrictEqual } from "node:util"
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { AssistantMessage, Content, Message, UserMessage } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wellFormed } from "./history.ts"

type Messages = ReadonlyArray<Message>

/** Reminders that have not changed are sent again only after this many messages. */
const REMIND_AFTER = 20

const basisOf = (message: Message) => (message.role === "assistant" ? message.basis : undefined)

const remindersBefore = byIdentity((reply: AssistantMessage) =>
  (reply.basis?.reminders ?? []).map((content): UserMessage => ({ role: "user", content }))
)

/** Puts back the reminders that each reply saw, and leaves out those at the end if they repeat recent ones. */
const withReminders = (given: Messages): { readonly messages: Messages; readonly reminders: Array<Content> } => {
  const end = given.findLastIndex((message) => message.role !== "user" || !message.transient) + 1
  const reminders = given.slice(end).flatMap((message) => (message.role === "user" ? [message.content] : []))
  const last = given.findLastIndex((message) => basisOf(message)?.reminders !== undefined)
  if (last < 0) return { messages: given, reminders }
  const isRepeat =
    end - last < REMIND_AFTER &&
    given[end - 1]?.role === "tool" &&
    isDeepStrictEqual(basisOf(given[last]!)?.reminders, reminders)
  const messages = (isRepeat ? given.slice(0, end) : given).flatMap((message): Messages =>
    message.role === "assistant" ? [...remindersBefore(message), message] : [message]
  )
  return { messages, reminders: isRepeat ? [] : reminders }
}

/** A request whose history is well formed and holds its earlier reminders, and the new reminders in it. */
export const continued = (request: ModelRequest) => {
  const { messages, reminders } = withReminders(wellFormed(request.messages))
  return { request: { ...request, messages }, reminders }
}

/** Encoders send reasoning back only to the model that a reply names. */
const withoutReasoning = byIdentity(({ role, content }: AssistantMessage): AssistantMessage => ({ role, content }))

const dropBefore = (messages: Messages, end: number) =>
  end <= 0
    ? messages
    : messages.map((message, at) => (at < end && message.role === "assistant" ? withoutReasoning(message) : message))

/** Claude 5 and later. */
const bindsReasoning = (id: string) => /claude(?!-(\w+-)?[34]\b)/i.test(id)

const hashOfTools = byIdentity((tools: ModelRequest["tools"]) => hash("sha256", JSON.stringify(tools)))

const hashOfMessage = byIdentity((message: Message) =>
  hash("sha256", JSON.stringify(message.role === "user" ? message.content : message))
)

/**
 * Leaves out the reasoning that the model `id` would refuse: any that it has refused before, all of it with
 * `dropsReasoning`, and where the model binds it, any that follows a change. `digest` is for the reply's basis.
 */
export const withValidReasoning = (
  request: ModelRequest,
  id: string,
  dropsReasoning: boolean
): { readonly request: ModelRequest; readonly digest?: string } => {
  const given = request.messages
  const kept = dropBefore(
    given,
    dropsReasoning ? given.length : given.findLastIndex((message) => basisOf(message)?.dropsReasoning)
  )
  if (!bindsReasoning(id)) return { request: kept === given ? request : { ...request, messages: kept } }

  const prefix = createHash("sha256").update(request.system).update(hashOfTools(request.tools))
  const digest = () => prefix.copy().digest("base64url").slice(0, 12)
  const messages = kept.map((message) => {
    const isStale = message.role === "assistant" && message.basis?.digest && message.basis.digest !== digest()
    const sent = isStale ? withoutReasoning(message) : message
    prefix.update(hashOfMessage(sent))
    return sent
  })
  return { request: { ...request, messages }, digest: digest() }
}

/** Whether a server's complaint is that it cannot verify reasoning which it was sent back. */
export const isAboutSignature = (complaint: string): boolean =>
  /invalid .?signature|signature.{0,30}(invalid|not valid)|corrupted thought|encrypted.content.{0,200}(verif|decrypt)|decrypt.{0,40}encrypted.content|thinking.{0,80}cannot be modified/i.test(
    complaint
  )

/** The `basis` field of a reply, if there is anything to remember. */
export const basisFor = (
  content: AssistantMessage["content"],
  { reminders, digest, dropsReasoning }: NonNullable<AssistantMessage["basis"]>
): Pick<AssistantMessage, "basis"> => {
  const basis = {
    ...(reminders !== undefined && reminders.length > 0 && { reminders }),
    ...(digest !== undefined && content.some(({ type }) => type === "reasoning") && { digest }),
    ...(dropsReasoning && { dropsReasoning })
  }
  return Object.keys(basis).length > 0 ? { basis } : {}
}
