/**
 * Reads a `SKILL.md`, or the file of an agent. People write front matter that is not quite YAML, so each key is read alone: one that Capstan
 * does not use can hold anything.
 */
import * as Yaml from "effect/encoding/Yaml"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { clip } from "../../core/index.ts"
import { singleLine } from "../wording.ts"

/** What is wrong, and on which line, counting from 1. */
export interface Problem {
  readonly line: number
  readonly message: string
}

/** A key's lines, less the key itself. */
interface Field {
  readonly line: number
  readonly lines: Array<string>
}

const LONGEST_DESCRIPTION = 1024
const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}.:-]{0,63}$/u
const KEY = /^["']?([a-z][\w-]*)["']?[ \t]*:/i
const USED = new Set(["name", "description", "allowedtools", "disablemodelinvocation", "tools", "disallowedtools"])

/** The form in which names are compared and shown. */
export const nameOf = (given: string): string =>
  given
    .normalize()
    .trim()
    .toLowerCase()
    .replace(/[\s_]+/g, "-")

const fail = (line: number, message: string) => Result.fail<Problem>({ line, message })
const isFence = (line: string) => /^-{3,}$/.test(line.trimEnd())

const fieldsOf = (lines: ReadonlyArray<string>, firstLine: number): Result.Result<Map<string, Field>, Problem> => {
  const indent = lines.find((line) => KEY.test(line.trimStart()))?.search(/\S/) ?? 0
  const fields = new Map<string, Field>()
  let current: Field | undefined
  for (const [index, whole] of lines.entries()) {
    const text = whole.slice(Math.min(indent, Math.max(0, whole.search(/\S/))))
    const [head, given] = KEY.exec(text) ?? []
    if (head === undefined || given === undefined) {
      if (!text.startsWith("#")) current?.lines.push(text)
      continue
    }
    const key = given.toLowerCase().replace(/[-_]/g, "")
    const line = firstLine + index
    if (USED.has(key) && fields.has(key)) return fail(line, `"${given}" is there twice`)
    fields.set(key, (current = { line, lines: [text.slice(head.length)] }))
  }
  return Result.succeed(fields)
}

const asWritten = ({ lines }: Field) => singleLine(lines.join(" "))

const asYaml = ({ lines }: Field): unknown => {
  const parsed = Result.getOrUndefined(Yaml.parse(`value: ${lines.join("\n  ").replaceAll("\t", "  ")}`))
  return Predicate.hasProperty(parsed, "value") ? parsed.value : undefined
}

const textOf = (field: Field) => {
  const value = asYaml(field)
  return Predicate.isString(value) ? singleLine(value) : asWritten(field)
}

/** Unquoted prose is taken whole: YAML would refuse it at a colon, and cut it short at a `#`. */
const proseOf = (field: Field) => (/^["'|>]/.test(asWritten(field)) ? textOf(field) : asWritten(field))

/**
 * Not read as YAML, which would split `[Bash(a, b)]` in two. Whatever is in round brackets stays with the name before
 * it, even when it is malformed: a name alone would grant more.
 */
const toolsOf = ({ line, lines }: Field) => {
  const entries: Array<{ line: number; text: string }> = []
  let [depth, isBetween] = [0, true]
  for (const [index, whole] of lines.entries()) {
    for (const char of `${whole.replace(/^\s*(-\s|[|>][+-]?\s*$)/, "")} `) {
      if (depth === 0) {
        if (isBetween && char === "#") break
        if (/["'[\]]/.test(char)) continue
        if (/[\s,]/.test(char)) {
          isBetween = true
          continue
        }
      }
      const last = isBetween && char !== "(" ? undefined : entries.at(-1)
      if (last === undefined) entries.push({ line: line + index, text: char })
      else last.text += char
      if (char === "(") depth++
      else if (char === ")" && depth > 0) depth--
      isBetween = false
    }
  }
  return entries
}

/** The keys, in lower case and with no hyphens, and the text after them. */
const split = (text: string, isLenient: boolean) =>
  Result.gen(function* () {
    const lines = text.split("\n")
    const start = lines.findIndex((line) => line.trim() !== "")
    const top = Math.max(start, 0) + 1
    if (!isFence(lines[start] ?? "")) {
      if (isLenient) return { top, fields: new Map<string, Field>(), body: lines }
      return yield* fail(top, 'it must begin with front matter, between "---" lines')
    }
    const end = lines.findIndex((line, index) => index > start && isFence(line))
    if (end === -1) return yield* fail(top, 'its front matter has no closing "---"')
    return { top, fields: yield* fieldsOf(lines.slice(start + 1, end), top + 1), body: lines.slice(end + 1) }
  })

/** `text` has LF line ends. With `isLenient`, as in Claude Code, the first line stands in for a missing description. */
export const parse = (text: string, defaultName: string, isLenient = false) =>
  Result.gen(function* () {
    const { top, fields, body } = yield* split(text, isLenient)
    const instructions = body.join("\n").trim()
    const read = <A>(key: string, as: (field: Field) => A) => {
      const field = fields.get(key)
      return field && as(field)
    }
    const lineOf = (key: string) => fields.get(key)?.line ?? top

    const name = nameOf(read("name", textOf) || defaultName)
    if (!NAME.test(name)) {
      const shown = JSON.stringify(clip(name, 80))
      return yield* fail(lineOf("name"), `its name ${shown} must be up to 64 letters, digits and hyphens`)
    }
    const described = read("description", proseOf) || (isLenient ? instructions.split("\n")[0]!.replace(/^#+/, "") : "")
    if (described === "") return yield* fail(lineOf("description"), 'it needs a "description" of when to use it')
    return {
      name,
      description: clip(singleLine(`${described} ${read("whentouse", proseOf) ?? ""}`), LONGEST_DESCRIPTION),
      instructions,
      /** Any other key, as one line of text. */
      text: (key: string) => read(key, textOf) ?? "",
      /** A key's entries, such as `Read` or `Bash(git log:*)`. */
      list: (key: string) => read(key, toolsOf)
    }
  })

export type Parsed = Result.Result.Success<ReturnType<typeof parse>>
