/** Applies edits to a text whose line ends are LF. A failure is words that follow the file's name. */
import * as Result from "effect/Result"
import { clip } from "../../core/index.ts"
import { LARGEST_TEXT, MEBI } from "./limits.ts"
import { differences, LONGEST_SOUGHT, nearestPart } from "./near.ts"

export interface Edit {
  readonly oldText: string
  readonly newText: string
  readonly all?: boolean | undefined
}

export const TOO_LARGE = `over ${LARGEST_TEXT / MEBI} MiB, which is too large to edit.`

const LONGEST_QUOTE = 8000
const MARGIN = 200

export const withLf = (text: string) => text.replaceAll("\r\n", "\n")

const lineAt = (text: string, index: number) => text.slice(0, index).split("\n").length

const missing = (text: string, oldText: string) => {
  if (oldText.length > LONGEST_SOUGHT)
    return `does not hold oldText. To be shown the nearest text, give at most ${LONGEST_SOUGHT} characters in each edit.`
  const near = nearestPart(text, oldText)
  if (near === undefined)
    return "does not hold oldText, or anything near it. Read the file, and copy the text exactly, with its indentation."
  const { from, to } = near
  const before = text
    .slice(Math.max(from - MARGIN, 0), from)
    .split("\n")
    .at(-1)!
  const after = text[to - 1] === "\n" ? "" : text.slice(to, to + MARGIN).split("\n")[0]!
  const lines = (before + text.slice(from, to) + after).toWellFormed()
  return [
    `does not hold oldText. The nearest text, at line ${lineAt(text, from)}, differs in:`,
    differences(text.slice(from, to), oldText),
    "If you meant that, copy oldText exactly from here:",
    lines.length > LONGEST_QUOTE ? `${clip(lines, LONGEST_QUOTE)}\n[Read the file for the rest.]` : lines
  ].join("\n")
}

const apply = (text: string, { all, ...given }: Edit): Result.Result<string, string> => {
  const [oldText, newText] = [withLf(given.oldText), withLf(given.newText)]
  if (oldText === newText) return Result.fail("would not change: oldText and newText are the same.")
  const first = text.indexOf(oldText)
  if (first === -1) return Result.fail(missing(text, oldText))
  const second = text.indexOf(oldText, first + 1)
  if (second !== -1 && !all) {
    const where = `first at lines ${lineAt(text, first)} and ${lineAt(text, second)}`
    return Result.fail(`holds oldText more than once, ${where}. Include more of the text around it, or set all.`)
  }
  const pieces = text.split(oldText)
  return text.length + (pieces.length - 1) * (newText.length - oldText.length) > LARGEST_TEXT
    ? Result.fail(`would be ${TOO_LARGE}`)
    : Result.succeed(pieces.join(newText))
}

/** Each edit is made to what the one before it left. If one fails, they all do. */
export const substitute = (original: string, edits: ReadonlyArray<Edit>): Result.Result<string, string> => {
  let text = original
  for (const [index, edit] of edits.entries()) {
    const result = apply(text, edit)
    if (Result.isSuccess(result)) text = result.success
    else if (edits.length === 1) return result
    else {
      const when = index === 0 ? "" : ", once those before it are made"
      return Result.fail(
        `was not changed at all. For edit ${index + 1} of ${edits.length}${when}, it ${result.failure}`
      )
    }
  }
  return text === original ? Result.fail("would not change: the edits undo each other.") : Result.succeed(text)
}
