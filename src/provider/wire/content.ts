/** What every protocol needs of a history before a strict provider accepts it. */
import type * as JsonSchema from "effect/JsonSchema"
import type { Content, FilePart, ImagePart, Part, ToolMessage } from "../../core/Message.ts"
import type { ToolSpec } from "../../core/ModelRequest.ts"
import { fields, items } from "./json.ts"

/** Stands in for content that is empty, which providers refuse. */
export const EMPTY = "(empty)"

export const isBlank = (text: string): boolean => !/\S/.test(text)

export const isUrl = (data: string): boolean => /^https?:\/\//i.test(data) && URL.canParse(data)

export const dataUrl = ({ data, mediaType }: ImagePart | FilePart): string =>
  isUrl(data) ? data : `data:${mediaType};base64,${data}`

/** Names an attachment in text, where it cannot go as itself. */
export const mention = (part: ImagePart | FilePart): string => {
  const name = part.type === "file" && part.name !== undefined ? `${part.name}, ` : ""
  return `[Attachment not shown (${name}${part.mediaType})${isUrl(part.data) ? `: ${part.data}` : ""}]`
}

const sendablePart = (part: Part): Part => {
  if (part.type === "text") return part
  const mediaType = part.mediaType.replace(/;.*/s, "").trim().toLowerCase().replace("image/jpg", "image/jpeg")
  if (part.data === "") return { type: "text", text: mention(part) }
  if (/^image\/(png|jpeg|gif|webp)$/.test(mediaType)) return { type: "image", mediaType, data: part.data }
  if (mediaType === "application/pdf") return { ...part, type: "file", mediaType }
  if (isUrl(part.data) || !/^text\/|[/+](json|xml|yaml|toml)$/.test(mediaType)) {
    return { type: "text", text: mention(part) }
  }
  const heading = part.type === "file" && part.name !== undefined ? `${part.name}:\n` : ""
  return { type: "text", text: heading + Buffer.from(part.data, "base64").toString() }
}

/** Content as text that is not blank, common image formats and PDFs. Text files are inlined, and the rest named. */
export const sendable = (content: Content): ReadonlyArray<Part> => {
  const parts: ReadonlyArray<Part> =
    typeof content === "string" ? [{ type: "text", text: content }] : content.map(sendablePart)
  const kept = parts.filter((part) => part.type !== "text" || !isBlank(part.text))
  return kept.length > 0 ? kept : [{ type: "text", text: EMPTY }]
}

/** A result's content, for a protocol that has no field for a failure. */
export const withStatus = ({ content, status }: ToolMessage): ReadonlyArray<Part> => {
  const parts = sendable(content)
  if (status === "ok") return parts
  return [{ type: "text", text: `[${status}] ${paragraphs(parts)}` }, ...parts.filter(({ type }) => type !== "text")]
}

/** The text parts, with a blank line between them. */
export const paragraphs = (parts: ReadonlyArray<Part>): string =>
  parts.flatMap((part) => (part.type === "text" ? [part.text] : [])).join("\n\n")

/**
 * Providers want `type` and `properties` even of a tool that takes nothing, and refuse a union or a negation at the
 * top. A union goes as the properties of all its members: the tool path still checks the arguments in full.
 */
export const parametersOf = (tool: ToolSpec): JsonSchema.JsonSchema => {
  const { allOf, anyOf, not: _, oneOf, ...schema } = tool.parameters
  const members = [schema, ...items(allOf), ...items(anyOf), ...items(oneOf)]
  const choices = new Map<string, Array<unknown>>()
  for (const [name, choice] of members.flatMap((member) => Object.entries(fields(fields(member).properties)))) {
    choices.set(name, [...(choices.get(name) ?? []), choice])
  }
  const properties = [...choices].map(([name, all]) => [name, all.length === 1 ? all[0] : { anyOf: all }])
  return { ...schema, type: "object", properties: Object.fromEntries(properties) }
}
