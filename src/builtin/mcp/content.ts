/** What a server answers, as a tool's result. */
import * as Effect from "effect/Effect"
import type * as McpSchema from "effect/ai/McpSchema"
import { type Content, type Part, textOf } from "../../core/index.ts"

const binary = (mediaType: string, bytes: Uint8Array): Part => {
  const data = Buffer.from(bytes).toString("base64")
  return mediaType.startsWith("image/") ? { type: "image", mediaType, data } : { type: "file", mediaType, data }
}

const partOf = (block: McpSchema.CallToolResult["content"][number]): Part => {
  if (block.type === "text") return { type: "text", text: block.text }
  if (block.type === "resource_link") return { type: "text", text: `${block.name}: ${block.uri}` }
  if (block.type !== "resource") return binary(block.mimeType, block.data)
  const { resource } = block
  return "text" in resource
    ? { type: "text", text: resource.text }
    : binary(resource.mimeType ?? "application/octet-stream", resource.blob)
}

/** It fails with the server's words if they report an error. */
export const contentOf = (
  { content, isError, structuredContent }: McpSchema.CallToolResult,
  conceal: (text: string) => string
): Effect.Effect<Content, string> => {
  const parts = content.map(partOf).map((part) => (part.type === "text" ? { ...part, text: conceal(part.text) } : part))
  const text =
    parts.flatMap((part) => textOf([part]) || []).join("\n") || conceal(JSON.stringify(structuredContent) ?? "")
  if (isError === true) return Effect.fail(text || "The tool failed, and the server did not say why.")
  return Effect.succeed(parts.every(({ type }) => type === "text") ? text || "The tool gave no content." : parts)
}
