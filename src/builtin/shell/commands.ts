/** Reads a line of bash as the commands that it would run. Whatever is not known to be plain makes it unsure. */
import { type Command, parse, type Redirection, type SyntaxNode, type Word, type WordPart } from "unbash"

export interface Argument {
  /** As it is written. */
  readonly text: string
  /** As the program gets it, or nothing if bash may expand it, as it does `*.ts` and `~`. */
  readonly value: string | undefined
  /** The value in pieces, cut at each unquoted `*`. */
  readonly pieces: ReadonlyArray<string>
}

export type Words = ReadonlyArray<Argument>

/** The part of a line whose effect cannot be told from its words. */
export class Unsure {
  readonly text: string
  constructor(text: string) {
    this.text = text
  }
}

const LONGEST_LINE = 10_000

/** Parsers disagree on control characters and continued lines, and some locales join a backslash to what precedes it. */
const AMBIGUOUS_TEXT = /(?![\t\n])\p{Cc}|\p{Cs}|\\(\n|$)|\P{ASCII}\\/u

const unescaped = (text: string) => text.replaceAll(/\\./gs, "_")

const isPlain = (part: WordPart): boolean => {
  if (part.type === "Literal") return !/[$`]/.test(unescaped(part.text))
  if (part.type === "DoubleQuoted") return part.parts.every(isPlain)
  return part.type === "SingleQuoted" || (part.type === "Glob" && part.kind !== "bracket")
}

const mayExpand = ({ text, type }: WordPart) =>
  type === "Glob" || (type === "Literal" && /[*?{]|\[.|(^|[=:])~/s.test(unescaped(text)))

const valueOf = (part: WordPart): string =>
  part.type === "DoubleQuoted" ? part.parts.map(valueOf).join("") : "value" in part ? part.value : part.text

const argumentOf = (word: Word): Argument | undefined => {
  const parts = word.parts ?? [{ ...word, type: "Literal", text: word.text, value: word.value }]
  if (!parts.every(isPlain)) return undefined
  // No line that gets this far holds a NUL.
  const starred = parts.map((part) => (part.type === "Glob" && part.kind === "star" ? "\0" : valueOf(part)))
  return {
    text: word.text,
    value: parts.some(mayExpand) ? undefined : word.value,
    pieces: starred.join("").split("\0")
  }
}

/** Those that touch no file: `2>&1`, `>&2` and `>/dev/null`. */
const isHarmless = (redirection: Redirection) => {
  if (redirection.type !== "Redirect" || redirection.descriptor?.type === "FileDescriptorVariable") return false
  const target = redirection.target?.text
  return redirection.operator === ">&" ? target === "1" || target === "2" : target === "/dev/null"
}

/** Each command's words, in order. */
export const commandsIn = (line: string): ReadonlyArray<Words | Unsure> => {
  const unsureOf = ({ end, pos }: SyntaxNode) => new Unsure(line.slice(pos, end))

  const wordsOf = (command: Command) => {
    const { args, name, prefix, redirects } = command
    const odd = prefix.find(({ type }) => type === "Assignment") ?? redirects.find((each) => !isHarmless(each))
    if (odd !== undefined || name === undefined) return unsureOf(odd ?? command)
    const words: Array<Argument> = []
    for (const word of [name, ...args]) {
      const argument = word.type === "Word" ? argumentOf(word) : undefined
      if (argument === undefined) return unsureOf(word)
      words.push(argument)
    }
    return words
  }

  const within = (node: SyntaxNode): ReadonlyArray<Words | Unsure> => {
    switch (node.type) {
      case "Script":
      case "CompoundList":
      case "AndOr":
      case "Pipeline":
        return node.commands.flatMap(within)
      case "Statement":
        return within(node.command)
      case "Subshell":
      case "BraceGroup":
        return within(node.body)
      case "Redirected":
        return node.redirects.every(isHarmless) ? within(node.command) : [unsureOf(node)]
      case "Command":
        return [wordsOf(node)]
      default:
        return [unsureOf(node)]
    }
  }

  if (line.length > LONGEST_LINE || AMBIGUOUS_TEXT.test(line)) return [new Unsure(line)]
  const script = parse(line)
  const commands = script.errors?.length ? [] : within(script)
  return commands.length > 0 ? commands : [new Unsure(line)]
}
