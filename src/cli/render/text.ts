/** Text from a model, a tool or a tape, made safe to show. */
import { singleLine, writtenOut } from "../../builtin/wording.ts"

/** Every control character but tab and newline, and those that reorder a line. */
const UNSAFE = /[^\P{Cc}\t\n]|[\u202A-\u202E\u2066-\u2069]/gu

const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu

const escape = (text: string) => text.replace(UNSAFE, writtenOut)

/** Control characters are written out, as `\u001b`. CRLF is a newline. */
export const printable = (text: string) => escape(text.replaceAll("\r\n", "\n"))

/** One line of JSON, which parses to the same value and holds no raw control character. */
export const jsonLine = (value: object) => `${escape(JSON.stringify(value))}\n`

/** JSON in which even a character that takes no room can be seen. */
export const exactJson = (value: unknown) => JSON.stringify(value).replace(UNSEEN, writtenOut)

/** The same for text, which keeps its tabs and newlines. */
export const exactText = (text: string) => text.replace(/[^\t\n]+/g, (run) => run.replace(UNSEEN, writtenOut))

export const oneLine = (text: string) => escape(singleLine(text))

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

/** Shows a sum whose unknown parts are `null`, as in "over 12". It is `undefined` if nothing is known. */
export const total = (parts: ReadonlyArray<number | null>, show: (sum: number) => string) => {
  const sum = parts.reduce<number>((sum, part) => sum + (part ?? 0), 0)
  return !parts.includes(null) ? show(sum) : sum > 0 ? `over ${show(sum)}` : undefined
}

/** An eval's score. */
export const scoreText = (score: number) => score.toFixed(2)

/** The difference between two scores, with its sign. */
export const differenceText = (difference: number) => `${difference > 0 ? "+" : ""}${scoreText(difference)}`
