/** How many tokens a request holds: what the provider last reported, and an estimate of the rest. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { BYTES_A_TOKEN } from "../../core/sizes.ts"
import type { Entry } from "../../tape/Entry.ts"
import { movesAttachments } from "../../tape/context/oldAttachments.ts"

const TOKENS_A_MESSAGE = 4

/** Providers scale an image down, and take a document's text, so the size of the data says little. */
const TOKENS_A_MEDIUM = 1_500

export const ofText = (text: string) => Math.ceil(Buffer.byteLength(text) / BYTES_A_TOKEN)

export const ofMessage = byIdentity((message: Message): number => {
  const reminders = message.role === "assistant" ? (message.basis?.reminders ?? []) : []
  return reminders.reduce((sum, each) => sum + ofContent(each), ofContent(message.content))
})

const ofContent = (content: Message["content"]) => {
  if (typeof content === "string") return TOKENS_A_MESSAGE + ofText(content)
  let tokens = TOKENS_A_MESSAGE
  for (const part of content) {
    tokens += "text" in part ? ofText(part.text) : "data" in part ? TOKENS_A_MEDIUM : ofText(part.name + part.arguments)
  }
  return tokens
}

const ofTools = byIdentity((tools: ModelRequest["tools"]) => ofText(JSON.stringify(tools)))

export const ofMessages = (messages: ReadonlyArray<Message>) => messages.reduce((sum, each) => sum + ofMessage(each), 0)

export const estimate = ({ system, tools, messages }: ModelRequest) =>
  ofText(system) + ofTools(tools) + ofMessages(messages)

/** After one of these, what was reported is no longer about the same context. */
const OUTDATING = new Set<Entry["kind"]>(["anchor", "hidden", "setup", "residents"])

export const sizeOf = (request: ModelRequest, entries: ReadonlyArray<Entry>): number => {
  let since = 0
  for (let at = entries.length - 1; at >= 0; at--) {
    const entry = entries[at]!
    if (OUTDATING.has(entry.kind) || movesAttachments(entry)) break
    if (entry.kind === "message") since += ofMessage(entry.message)
    if (entry.kind !== "model_call" || entry.error !== undefined || entry.purpose !== undefined) continue
    // A hook that answers in the model's place reports zero.
    if (!entry.usage.inputTokens) break
    return entry.usage.inputTokens + since
  }
  return estimate(request)
}
