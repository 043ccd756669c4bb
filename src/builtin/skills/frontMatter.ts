/**
 * Reads a `SKILL.md`. People write front matter that is not quite YAML, so each key is read alone: one that Capstan
 * does not use can hold anything.
 */
import * as Yaml from "effect/encoding/Yaml"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { clip } from "../../core/index.ts"

/** What is wrong, and on which line, counting from 1. */
export interface Problem {
  readonly line: number
  readonly message: string
}

export interface Parsed {
  readonly name: string
  readonly description: string
  readonly instructions: string
  /** Each entry of `allowed-tools`, such as `Read` or `Bash(git log:*)`. */
  readonly allowedTools: ReadonlyArray<{ readonly line: number; readonly text: string }>
  /** The line that keeps the skill from the model, if one does. */
  readonly disabledAt: number | undefined
}

/** A key's lines, less the key itself. */
interface Field {
  readonly line: number
  readonly lines: Array<string>
}

const LONGEST_DESCRIPTION = 1024
const NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}.:-]{0,63}$/u
const KEY = /^["']?([a-z][\w-]*)["']?[ \t]*:/i
const USED = new Set(["name", "description", "allowedtools", "disablemodelinvocation"])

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

const oneLine = (text: string) => text.replace(/\s+/g, " ").trim()
const asWritten = ({ lines }: Field) => oneLine(lines.join(" "))

const asYaml = ({ lines }: Field): unknown => {
  const parsed = Result.getOrUndefined(Yaml.parse(`value: ${lines.join("\n  ").replaceAll("\t", "  ")}`))
  return Predicate.hasProperty(parsed, "value") ? parsed.value : undefined
}

const textOf = (field: Field) => {
  const value = asYaml(field)
  return Predicate.isString(value) ? oneLine(value) : asWritten(field)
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

/** `text` has LF line ends. With no `name`, a skill takes its folder's. */
export const parse = (text: string, folderName: string): Result.Result<Parsed, Problem> =>
  Result.gen(function* () {
    const lines = text.split("\n")
    const start = lines.findIndex((line) => line.trim() !== "")
    const top = Math.max(start, 0) + 1
    if (!isFence(lines[start] ?? "")) return yield* fail(top, 'it must begin with front matter, between "---" lines')
    const end = lines.findIndex((line, index) => index > start && isFence(line))
    if (end === -1) return yield* fail(top, 'its front matter has no closing "---"')
    const fields = yield* fieldsOf(lines.slice(start + 1, end), top + 1)

    const named = fields.get("name")
    const name = nameOf((named && textOf(named)) || folderName)
    if (!NAME.test(name)) {
      const shown = JSON.stringify(clip(name, 80))
      return yield* fail(named?.line ?? top, `its name ${shown} must be up to 64 letters, digits and hyphens`)
    }
    const described = fields.get("description")
    const description = clip(described ? proseOf(described) : "", LONGEST_DESCRIPTION)
    if (description === "") return yield* fail(described?.line ?? top, 'it needs a "description" of when to use it')

    const allowed = fields.get("allowedtools")
    const disabled = fields.get("disablemodelinvocation")
    return {
      name,
      description,
      instructions: lines
        .slice(end + 1)
        .join("\n")
        .trim(),
      allowedTools: allowed ? toolsOf(allowed) : [],
      disabledAt: disabled && /^(true|yes|on)\b/i.test(textOf(disabled)) ? disabled.line : undefined
    }
  })
