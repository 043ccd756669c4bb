/** Applies edits to a text whose line ends are LF. A failure is words that follow the file's name. */
import * as Result from "effect/Result"
import { LARGEST_TEXT, MEBI, PAGE_BYTES } from "./limits.ts"

export interface Edit {
  readonly oldText: string
  readonly newText: string
  readonly all?: boolean | undefined
}

export const TOO_LARGE = `over ${LARGEST_TEXT / MEBI} MiB, which is too large to edit.`

export const withLf = (text: string) => text.replaceAll("\r\n", "\n")

/** Whether a write over this text gets CRLF line ends. Its start decides that. */
export const usesCrlf = (text: string) => {
  const start = text.slice(0, PAGE_BYTES)
  return start.includes("\r\n") && !/(?<!\r)\n/.test(start) && !start.includes("\0")
}

export const lineAt = (text: string, index: number) => text.slice(0, index).split("\n").length

/** Up to this length, a text is quick to find or compare, however much it repeats itself. */
export const SHORT = 200

/** `indexOf` can cost the product of the two lengths, so a long text is found by the Knuth-Morris-Pratt method. */
export const indexIn = (text: string, wanted: string, from = 0) => {
  if (wanted.length <= SHORT) return text.indexOf(wanted, from)
  const borders = new Int32Array(wanted.length + 1)
  const extend = (matched: number, code: number) => {
    while (matched > 0 && wanted.charCodeAt(matched) !== code) matched = borders[matched]!
    return wanted.charCodeAt(matched) === code ? matched + 1 : 0
  }
  for (let at = 1; at < wanted.length; at++) borders[at + 1] = extend(borders[at]!, wanted.charCodeAt(at))
  const start = text.indexOf(wanted.slice(0, SHORT), from)
  for (let at = start, matched = 0; start >= 0 && at < text.length; at++)
    if ((matched = extend(matched, text.charCodeAt(at))) === wanted.length) return at + 1 - matched
  return -1
}

/** Words that say that a text does not hold `oldText`. */
type Missing = (text: string, oldText: string) => string

const apply = (text: string, { all, ...given }: Edit, missing: Missing): Result.Result<string, string> => {
  const [oldText, newText] = [withLf(given.oldText), withLf(given.newText)]
  if (oldText === newText) return Result.fail("would not change: oldText and newText are the same.")
  const first = indexIn(text, oldText)
  if (first === -1) return Result.fail(missing(text, oldText))
  const second = indexIn(text, oldText, first + 1)
  if (second !== -1 && !all) {
    const where = `first at lines ${lineAt(text, first)} and ${lineAt(text, second)}`
    return Result.fail(`holds oldText more than once, ${where}. Include more of the text around it, or set all.`)
  }
  const pieces = [text.slice(0, first)]
  for (let at = first; at !== -1;) {
    const end = at + oldText.length
    at = second === -1 ? -1 : indexIn(text, oldText, end)
    pieces.push(text.slice(end, at === -1 ? undefined : at))
  }
  return text.length + (pieces.length - 1) * (newText.length - oldText.length) > LARGEST_TEXT
    ? Result.fail(`would be ${TOO_LARGE}`)
    : Result.succeed(pieces.join(newText))
}

/** Each edit is made to what the one before it left. If one fails, they all do. */
export const substitute = (
  original: string,
  edits: ReadonlyArray<Edit>,
  missing: Missing = () => "does not hold oldText."
): Result.Result<string, string> => {
  let text = original
  for (const [index, edit] of edits.entries()) {
    const result = apply(text, edit, missing)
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
