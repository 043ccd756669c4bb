/** What the patterns of allow rules mean for a command line. */
import { quoteStart } from "../text.ts"
import { type Argument, commandsIn, Unsure, type Words } from "./commands.ts"

/** Bash's own commands that can run an argument as code, even a quoted one, or change what later commands mean. */
const EVALUATING = new Set(
  `. alias bind builtin command compgen complete declare enable eval exec export fc getopts hash history jobs let
   local mapfile read readarray readonly set shopt source trap typeset unset wait`.split(/\s+/)
)

/** These do so with `-v`, whose variable may have a subscript. */
const NAMING = new Set(["printf", "test", "["])

const evaluates = ([name, ...args]: Words) =>
  EVALUATING.has(name?.value ?? "") ||
  (NAMING.has(name?.value ?? "") && args.some(({ value }) => value?.startsWith("-v") ?? true))

const hasStar = ({ pieces }: Argument) => pieces.length > 1

const fitsPieces = ([first = "", ...rest]: ReadonlyArray<string>, value: string) => {
  const last = rest.pop() ?? ""
  let at = first.length
  for (const piece of rest) {
    const found = value.indexOf(piece, at)
    if (found === -1) return false
    at = found + piece.length
  }
  return value.startsWith(first) && value.slice(at).endsWith(last)
}

const fitsWord = (wanted: Argument, { text, value }: Argument) => {
  if (value === undefined) return text === wanted.text
  if (!hasStar(wanted)) return value === wanted.value
  return !/(^|[/=])\.\.(\/|$)/.test(value) && fitsPieces(wanted.pieces, value)
}

const fits = (pattern: Words, words: Words) => {
  if (words[0]?.value === undefined || (evaluates(words) && pattern.some(hasStar))) return false
  const isOpen = pattern.at(-1)?.text === "*"
  const wanted = isOpen ? pattern.slice(0, -1) : pattern
  const hasRoom = isOpen ? words.length >= wanted.length : words.length === wanted.length
  return hasRoom && wanted.every((each, at) => fitsWord(each, words[at]!))
}

/** `git:*` is `git *`. After a subcommand the colon may also be meant as it stands, as in `npm run test:*`. */
const spellingsOf = (pattern: string) => {
  if (!pattern.endsWith(":*")) return [pattern]
  const start = pattern.slice(0, -2)
  return /\s/.test(start) ? [`${start} *`, `${pattern} *`] : [`${start} *`]
}

const wordsOf = (pattern: string): ReadonlyArray<Words> => {
  const [only, ...more] = commandsIn(pattern)
  return only === undefined || only instanceof Unsure || more.length > 0 ? [] : [only]
}

const quoted = (text: string) => quoteStart(text, 80)

/** Why the patterns do not cover every command of the line, or nothing if they do. */
export const gapIn = (patterns: ReadonlyArray<string>, line: string): string | undefined => {
  const trimmed = patterns.map((pattern) => pattern.trim())
  if (trimmed.includes(line) && !line.includes("*")) return undefined
  const allowed = trimmed.flatMap(spellingsOf).flatMap(wordsOf)
  const gap = commandsIn(line).find((each) => each instanceof Unsure || !allowed.some((pattern) => fits(pattern, each)))
  if (gap === undefined) return undefined
  if (gap instanceof Unsure) return `Allow rules cannot tell what ${quoted(gap.text)} would do.`
  return `No allow rule covers ${quoted(gap.map(({ text }) => text).join(" "))}.`
}
