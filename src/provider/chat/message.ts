/** One message in Chat Completions' JSON. */
import type { AssistantMessage, Part, ToolCallPart, ToolMessage, UserMessage } from "../../core/Message.ts"
import { callsOf, textOf } from "../../core/Message.ts"
import { wireName } from "../../core/text/wireName.ts"
import { dataUrl, EMPTY, isBlank, isUrl, mention, paragraphs, sendable, withStatus } from "../wire/content.ts"
import { argumentsText, fields, items, string, stringify } from "../wire/json.ts"
import type { Dialect } from "./Dialect.ts"

const encodePart = (part: Part) => {
  if (part.type === "text") return { type: "text", text: part.text }
  const url = dataUrl(part)
  if (part.type === "image") return { type: "image_url", image_url: { url } }
  if (isUrl(part.data)) return { type: "text", text: mention(part) }
  return { type: "file", file: { filename: part.name ?? "document.pdf", file_data: url } }
}

/** A cache mark needs a part to stand on, and a message must look the same once the mark has moved on. */
const encodeText = (text: string, { cacheControl }: Dialect) => (cacheControl ? [{ type: "text", text }] : text)

export const encodeUser = (message: UserMessage, dialect: Dialect): string => {
  const parts = sendable(message.content)
  const content = parts.every((part) => part.type === "text")
    ? encodeText(paragraphs(parts), dialect)
    : parts.map(encodePart)
  return stringify({ role: "user", content })
}

/** A result holds only text here, so `media` is the parts for a user message that follows the results. */
export const encodeResult = (message: ToolMessage, id: string, dialect: Dialect) => {
  const parts = withStatus(message)
  const media = parts.filter((part) => part.type !== "text")
  const content = encodeText(paragraphs(parts) || "(attached below)", dialect)
  const label: Part = { type: "text", text: `Attached to the result of call ${id}:` }
  return {
    json: stringify({ role: "tool", tool_call_id: id, content }),
    media: media.length === 0 ? "" : stringify([label, ...media].map(encodePart)).slice(1, -1)
  }
}

/**
 * The calls that must go back under the provider's id: a signature names it or rides in it, or the model reads the
 * tool's name out of it, as Kimi does.
 */
export const callsWithOwnId = (message: AssistantMessage): ReadonlyArray<ToolCallPart> => {
  const named = message.content.flatMap((part) =>
    part.type === "reasoning" ? items(fields(part.opaque).details).map((detail) => fields(detail).id) : []
  )
  return callsOf(message).filter(
    ({ opaque, providerId = "" }) =>
      providerId !== "" &&
      (opaque !== undefined || named.includes(providerId) || /^[\w.-]+:\d+$|__thought__/.test(providerId))
  )
}

const STAND_IN_SIGNATURE = { google: { thought_signature: "skip_thought_signature_validator" } }

/** Reasoning goes back in the field that it came in. */
const encodeReasoning = (message: AssistantMessage, text: string) => {
  const encoded: Record<string, unknown> = {}
  for (const part of message.content) {
    if (part.type !== "reasoning") continue
    const { details, extra, field } = fields(part.opaque)
    if (field === "reasoning" || field === "reasoning_content") encoded[field] = string(encoded[field]) + part.text
    if (field === "content") {
      const thinking = { type: "thinking", thinking: [{ type: "text", text: part.text }] }
      encoded.content = text === "" ? [thinking] : [thinking, { type: "text", text }]
    }
    if (details !== undefined) encoded.reasoning_details = details
    if (extra !== undefined) encoded.extra_content = extra
  }
  return encoded
}

/** `own` says that the model being asked wrote the message. */
export const encodeAssistant = (
  message: AssistantMessage,
  own: boolean,
  dialect: Dialect,
  idOf: (call: ToolCallPart) => string
): string => {
  const text = textOf(message.content)
  const calls = callsOf(message).map((call, index) => ({
    id: idOf(call),
    type: "function",
    function: { name: wireName(call.name), arguments: argumentsText(call.arguments) },
    extra_content:
      (own ? call.opaque : undefined) ?? (dialect.signedCalls && index === 0 ? STAND_IN_SIGNATURE : undefined)
  }))
  const content = isBlank(text) ? (calls.length > 0 ? null : EMPTY) : text
  return stringify({
    role: "assistant",
    content,
    ...(calls.length > 0 && dialect.reasoningWithCalls && { reasoning_content: "" }),
    ...(own && dialect.returnReasoning && encodeReasoning(message, content ?? "")),
    ...(calls.length > 0 && { tool_calls: calls })
  })
}
