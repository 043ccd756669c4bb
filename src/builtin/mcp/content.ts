/** What a server answers, as a tool's result. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { isDeepStrictEqual } from "node:util"
import { type Content, parseJson, type Part, textOf } from "../../core/index.ts"
import { type Fields, fieldsOf } from "./Connection.ts"

const said = (text: string): Part => ({ type: "text", text })

const binary = (mimeType: unknown, base64: string): Part => {
  const mediaType = Predicate.isString(mimeType) ? mimeType : "application/octet-stream"
  const bytes = Buffer.from(base64, "base64")
  if (mediaType.startsWith("text/")) return said(bytes.toString())
  const data = bytes.toString("base64")
  return mediaType.startsWith("image/") ? { type: "image", mediaType, data } : { type: "file", mediaType, data }
}

const isBase64 = (data: unknown): data is string => Predicate.isString(data) && !/[^\w+/=\s-]/.test(data)

/** Reads a block of content, or the contents of a resource. */
export const partOf = (block: unknown): Part => {
  const { blob, data = blob, mimeType, name, resource, text, type, uri } = fieldsOf(block)
  if (type === "resource") return partOf(resource)
  if (type === "resource_link") return said(`${String(name)}: ${String(uri)}`)
  if (Predicate.isString(text)) return said(text)
  if (isBase64(data)) return binary(mimeType, data)
  return said(`[The server sent a part that cannot be read, of type ${JSON.stringify(type ?? null)}.]`)
}

/** Many servers give the same thing twice: as JSON in the text, or as the text under a key such as `result`. */
const repeats = (structured: unknown, blocks: ReadonlyArray<unknown>, texts: ReadonlyArray<string>) => {
  const parsed = texts.map(parseJson).map((value, at) => (value === undefined ? texts[at] : value))
  const values = Predicate.isObject(structured) ? Object.values(structured) : []
  return [structured, ...(values.length === 1 ? values : [])].some((value) =>
    [blocks, texts, parsed, ...texts, ...parsed].some((each) => isDeepStrictEqual(each, value))
  )
}

/** It fails with the server's words if they report an error. */
export const contentOf = (
  { content, isError, structuredContent: structured }: Fields,
  conceal: (text: string) => string
): Effect.Effect<Content, string> => {
  const blocks: ReadonlyArray<unknown> = Array.isArray(content) ? content : []
  const given = blocks.map(partOf)
  const textsIn = (parts: ReadonlyArray<Part>) => parts.flatMap((part) => textOf([part]) || [])
  if (Predicate.isNotNullish(structured) && (given.length === 0 || !repeats(structured, blocks, textsIn(given))))
    given.push(said(JSON.stringify(structured)))
  const parts = given.map((part) => (part.type === "text" ? said(conceal(part.text)) : part))
  const text = textsIn(parts).join("\n")
  if (isError === true) return Effect.fail(text || "The tool failed, and the server did not say why.")
  return Effect.succeed(parts.every(({ type }) => type === "text") ? text || "The tool gave no content." : parts)
}
