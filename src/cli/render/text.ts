/** Text from a model, a tool or a tape, made safe to show. */
import type { Content } from "../../core/Message.ts"

/** Every control character but tab and newline, and those that reorder a line. */
const UNSAFE = /[^\P{Cc}\t\n]|[\u202A-\u202E\u2066-\u2069]/gu

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu

const writtenOut = (character: string) =>
  character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`)

const escape = (text: string) => text.replace(UNSAFE, writtenOut)

/** Control characters are written out, as `\u001b`. CRLF is a newline. */
export const printable = (text: string) => escape(text.replaceAll("\r\n", "\n"))

/** One line of JSON, which parses to the same value and holds no raw control character. */
export const jsonLine = (value: object) => `${escape(JSON.stringify(value))}\n`

/** JSON in which even a character that takes no room can be seen. */
export const exactJson = (value: unknown) => JSON.stringify(value).replace(UNSEEN, writtenOut)

/** The same for text, which keeps its tabs and newlines. */
export const exactText = (text: string) => text.replace(/[^\t\n]+/g, (run) => run.replace(UNSEEN, writtenOut))

export const oneLine = (text: string) => escape(text.replace(/\s+/g, " ").trim())

/** As in "1 turn" and "2 entries". */
export const counted = (count: number, noun: string) =>
  `${count} ${count === 1 ? noun : `${noun.replace(/y$/, "ie")}s`}`

/** A cost, with enough digits that a small one does not read as nothing. */
export const money = (cost: number) =>
  `$${cost.toLocaleString("en", cost < 0.1 ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 })}`

const BRIEF_LENGTH = 120

/** The start of a text, on one line. */
export const brief = (text: string) => {
  const line = oneLine(text.slice(0, 10 * BRIEF_LENGTH))
  const isWhole = line.length <= BRIEF_LENGTH && text.length <= 10 * BRIEF_LENGTH
  return isWhole ? line : `${line.slice(0, BRIEF_LENGTH).replace(/\p{Surrogate}$/u, "")}…`
}

/** Content as text, with a mention of each image or file. */
export const wordsOf = (content: Content) =>
  typeof content === "string"
    ? content
    : content.map((part) => (part.type === "text" ? part.text : `[${part.type}: ${part.mediaType}]`)).join("\n")
