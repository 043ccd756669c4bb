/** Finds what a model probably meant by a text or a name that is not there, and says how the two differ. */
import * as Arr from "effect/Array"
import * as Order from "effect/Order"
import * as TextDiff from "effect/TextDiff"
import { distance } from "fastest-levenshtein"
import { clip } from "../../core/index.ts"
import { quoteStart } from "../text.ts"
import { LARGEST_TEXT } from "./limits.ts"
import { indexIn, lineAt, SHORT } from "./substitute.ts"

const QUOTES = /["'`´‘-‟′″«»ʼ]/g
const DASHES = /[\p{Pd}−]/gu
const UNSEEN = /[\p{Cf}\p{M}]/gu

/** A text without what is easy to get wrong: spacing, case, accents, and the style of quotes and dashes. */
const fold = (text: string) =>
  text
    // Normalising is very slow on a long run of accents, and can make a text many times as long.
    .replace(UNSEEN, "")
    .replace(QUOTES, "'")
    .normalize("NFKD")
    .slice(0, LARGEST_TEXT)
    .toLowerCase()
    .replace(DASHES, "-")
    .replace(UNSEEN, "")
    .replace(/\s/g, "")

export const looksLike = (one: string, other: string) => fold(one) === fold(other)

/** Where in a text the character is that has this index once the text is folded. */
const unfold = (text: string, index: number) => {
  let [at, left] = [0, index]
  for (const step of [/[^]{1,4096}/gu, /[^]/gu]) {
    for (const [piece] of text.slice(at).matchAll(step)) {
      const { length } = fold(piece)
      if (length > left) break
      left -= length
      at += piece.length
    }
  }
  return at
}

const leastBy = <A>(all: ReadonlyArray<A>, cost: (each: A) => number) => Arr.sortWith(all, cost, Order.Number).at(0)

/** A comparison's cost is the product of the two lengths. These bound a search, during which nothing else runs. */
const LONGEST_SOUGHT = 20_000
const MOST_WORK = 2e8

/** The stretch of `text` that is `wanted` with at most a quarter of it changed. Some piece of it will be intact. */
const withTypos = (text: string, wanted: string) => {
  const { length } = wanted
  if (length < 4) return undefined
  const size = Math.max(2, Math.min(Math.floor(length / 3), 8), Math.ceil(length / 32))
  const votes = new Map<number, number>()
  for (let from = 0; from + size <= length; from += size) {
    const piece = wanted.slice(from, from + Math.min(size, SHORT))
    const places: Array<number> = []
    for (let at = -1; places.length < 2000 && (at = text.indexOf(piece, at + 1)) >= 0;) places.push(at - from)
    // A rare piece says more than a common one.
    for (const place of places) votes.set(place, (votes.get(place) ?? 0) + 1 / places.length)
  }
  const cost = (from: number, to: number, part = wanted) =>
    distance(text.slice(Math.max(from, 0), Math.max(to, 0)), part)
  const tries = Math.min(Math.ceil(MOST_WORK / length ** 2), 200)
  const likely = [...votes.keys()].sort((a, b) => votes.get(b)! - votes.get(a)!).slice(0, tries)
  const start = leastBy(likely, (at) => cost(at, at + length))
  if (start === undefined) return undefined
  // What was added or left out has moved the ends.
  const reach = Math.min(Math.ceil(length / 4), SHORT)
  const shifts = Arr.range(-reach, reach).sort((a, b) => Math.abs(a) - Math.abs(b))
  const [head, tail, end] = [wanted.slice(0, SHORT), wanted.slice(-SHORT), start + length]
  const to = end + leastBy(shifts, (by) => cost(length > SHORT ? end + by - SHORT : start, end + by, tail))!
  const from = start + leastBy(shifts, (by) => cost(start + by, length > SHORT ? start + by + SHORT : to, head))!
  return cost(from, to) <= Math.max(length / 4, length > 4 ? 2 : 1) ? ([Math.max(from, 0), to] as const) : undefined
}

/** The start and the end of the part of `text` that is most like `wanted`, if any is much like it. */
const nearestPart = (text: string, wanted: string) => {
  const [folded, sought] = [fold(text), fold(wanted)]
  if (sought === "") return undefined
  const at = indexIn(folded, sought)
  const found = at >= 0 ? ([at, at + sought.length] as const) : withTypos(folded, sought)
  if (found === undefined) return undefined
  let from = unfold(text, found[0])
  let to = from + unfold(text.slice(from), found[1] - found[0])
  // Folding lost the spacing at each end. The part gets some there only if `wanted` has some.
  const isBlank = (index: number) => /[^\S\n]/.test(text.charAt(index))
  if (/^\s/.test(wanted)) while (isBlank(from - 1)) from--
  if (wanted.startsWith("\n") && text[from - 1] === "\n") from--
  to = from + text.slice(from, to).trimEnd().length
  if (/\s$/.test(wanted)) while (isBlank(to)) to++
  if (wanted.endsWith("\n") && text[to] === "\n") to++
  return to - from > 2 * LONGEST_SOUGHT ? undefined : { from, to }
}

/** The name that is most like `wanted`, if any is much like it. */
export const nearestName = (names: ReadonlyArray<string>, wanted: string) => {
  const sought = fold(wanted)
  const cost = (name: string) => distance(fold(name), sought)
  const most = sought.length < 3 ? 0 : Math.min(Math.ceil(sought.length / 4), 3)
  return leastBy(names.filter((name) => cost(name) <= most).sort(), cost)
}

const kindOf = (real: string, given: string) => {
  const both = real + given
  if (real.normalize() === given.normalize()) return "Unicode normalisation"
  if (real.toLowerCase() === given.toLowerCase()) return "letter case"
  if (/^\s+$/.test(both)) {
    if (/[\r\n]/.test(both)) return "line ends"
    if (/[^ \t]/.test(both)) return "a non-breaking or other special space"
    return both.includes("\t") ? "tabs and spaces" : "indentation or spaces"
  }
  if (fold(both) === "") return "invisible characters"
  if (both.replace(QUOTES, "") === "") return "quotes"
  if (both.replace(DASHES, "") === "") return "dashes"
  return looksLike(real, given) && !/\p{L}/u.test(both) ? "spacing and punctuation" : "spelling"
}

/** Characters that look like others are also given by their numbers. */
const quotedWithCodePoints = (text: string) => {
  if (text === "") return "nothing"
  if (/^ +$/.test(text)) return text === " " ? "a space" : `${text.length} spaces`
  const unusual = [...new Set(clip(text, 60).match(/[^\0-~]/gu))].slice(0, 4)
  const numbers = unusual.map((each) => `U+${each.codePointAt(0)!.toString(16).toUpperCase().padStart(4, "0")}`)
  return quoteStart(text, 60) + (numbers[0] ? ` (${numbers.join(" ")})` : "")
}

const MOST_DIFFERENCES = 6

const wordsOf = (text: string) => text.match(/[\p{L}\p{M}\p{N}_]+|[^\S\r\n]+|[^]/gu) ?? []

/** A line for each way in which the real text differs from the one given. */
export const differences = (real: string, given: string) => {
  const pairs = [{ has: "", got: "" }]
  for (const { _tag, items } of TextDiff.diff(wordsOf(real), wordsOf(given), { maxEdits: 1000 })) {
    if (_tag === "Equal") pairs.push({ has: "", got: "" })
    else pairs.at(-1)![_tag === "Delete" ? "has" : "got"] += items.join("")
  }
  const lines = Arr.dedupe(
    pairs
      .filter(({ got, has }) => has !== got)
      .map(
        ({ got, has }) =>
          `- ${kindOf(has, got)}: it has ${quotedWithCodePoints(has)} where you gave ${quotedWithCodePoints(got)}`
      )
  )
  const more = lines.length > MOST_DIFFERENCES ? [`- and ${lines.length - MOST_DIFFERENCES} more`] : []
  return [...lines.slice(0, MOST_DIFFERENCES), ...more].join("\n")
}

const LONGEST_QUOTE = 8000
const MARGIN = 200

/** Says that a text does not hold `oldText`, and shows what is nearest. The words follow the file's name. */
export const missing = (text: string, oldText: string) => {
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
