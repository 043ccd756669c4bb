/** Small pieces of wording. The command and the inspector's page use them too, so this file imports only types. */
import type { Content } from "../core/index.ts"

/** Replaces each run of whitespace with one space, and trims the ends. */
export const singleLine = (text: string) => text.replace(/\s+/g, " ").trim()

/** Writes each UTF-16 unit as an escape, such as `\u001b`. */
export const writtenOut = (text: string) =>
  text.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)

/** As in "1 turn" and "2 entries". */
export const counted = (count: number, noun: string) =>
  `${count} ${count === 1 ? noun : `${noun.replace(/y$/, "ie")}s`}`

/** Content as text, with a mention of each image or file. */
export const contentAsText = (content: Content) =>
  typeof content === "string"
    ? content
    : content.map((part) => (part.type === "text" ? part.text : `[${part.type}: ${part.mediaType}]`)).join("\n")
