/** Folds the parts of an `effect/ai` response into a reply. */
import * as Prompt from "effect/ai/Prompt"
import type * as Response from "effect/ai/Response"
import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason } from "../../core/ModelRequest.ts"
import type { Usage } from "../../core/Usage.ts"
import { json } from "../wire/json.ts"
import { type Decoded, REFUSED } from "../wire/Protocol.ts"

const finishes: Partial<Record<Response.FinishReason, FinishReason>> = {
  length: "length",
  "content-filter": "refusal"
}

const usageOf = ({ inputTokens: { cacheRead, cacheWrite, total }, outputTokens }: Response.Usage): Usage => ({
  inputTokens: total ?? null,
  outputTokens: outputTokens.total ?? null,
  ...(cacheRead ? { cacheReadTokens: cacheRead } : undefined),
  ...(cacheWrite ? { cacheWriteTokens: cacheWrite } : undefined)
})

const ownParts = (part: Prompt.AssistantMessagePart): AssistantMessage["content"] => {
  const opaque = json({ metadata: part.options })
  if (part.type === "text") return part.text === "" ? [] : [{ type: "text", text: part.text }]
  if (part.type === "reasoning") return [{ type: "reasoning", text: part.text, opaque }]
  if (part.type !== "tool-call" || part.providerExecuted) return []
  // Arguments that a provider could not parse arrive as their raw text.
  const written = typeof part.params === "string" ? part.params : JSON.stringify(part.params ?? {})
  const hasMetadata = Object.keys(part.options).length > 0
  return [{ type: "tool_call", id: part.id, name: part.name, arguments: written, ...(hasMetadata && { opaque }) }]
}

/** Providers may leave out the part that opens a run of text, and `effect/ai` would then drop the run. */
const withTextStarts = (parts: ReadonlyArray<Response.AnyPart>) => {
  const open = new Set<string>()
  return parts.flatMap((part): ReadonlyArray<Response.AnyPart> => {
    if (part.type === "text-end") open.delete(part.id)
    if ((part.type !== "text-start" && part.type !== "text-delta") || open.has(part.id)) return [part]
    open.add(part.id)
    return part.type === "text-start" ? [part] : [{ ...part, type: "text-start" }, part]
  })
}

/** The reply, and the text in it that no delta has carried. */
export const replyOf = (
  parts: ReadonlyArray<Response.AnyPart>,
  { reason, usage }: Response.FinishPart
): Decoded & { readonly unsaid: string } => {
  const content = Prompt.fromResponseParts(withTextStarts(parts)).content.flatMap((message) =>
    message.role === "assistant" ? message.content.flatMap(ownParts) : []
  )
  const has = (type: string) => content.some((part) => part.type === type)
  const finish = finishes[reason] ?? (has("tool_call") ? "tool_calls" : reason === "stop" ? "stop" : "other")
  const unsaid = finish === "refusal" && !has("text") ? REFUSED : ""
  if (unsaid !== "") content.push({ type: "text", text: unsaid })
  return { content, finish, usage: usageOf(usage), unsaid }
}
