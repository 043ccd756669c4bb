/** The values in a text or in JSON that could be arguments, and how well each fits a parameter. */
import * as Predicate from "effect/Predicate"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { parseJson } from "../../core/data/json.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { Path } from "../Reply.ts"

/** Each string, number, boolean and null in some JSON, with its path. */
export const leavesOf = (json: unknown, path: Path = []): Array<readonly [Path, unknown]> =>
  Predicate.isObjectKeyword(json)
    ? Object.entries(json).flatMap(([key, item]) => leavesOf(item, [...path, Array.isArray(json) ? Number(key) : key]))
    : [[path, json]]

export interface Value {
  readonly text: string
  /** The words that say what it is: its key in JSON, or the few words before it in a sentence. */
  readonly names: ReadonlyArray<string>
  /** The words of the tool that it has to do with. */
  readonly topic: ReadonlyArray<string>
  /** 2 for what looks like an id, a path or a quotation, 1.5 for a name, 1 for a small number, and 0 for an ordinary word. */
  readonly rank: number
  /** Which of its source's messages it came in, counting up. */
  readonly serial?: number
}

export const wordsIn = (name: string) =>
  (name.match(/[A-Z]?[a-z]+|[A-Z]+/g) ?? []).map((word) => word.toLowerCase().replace(/s$/, ""))

export const nameOf = (path: Path) => wordsIn(path.filter(Predicate.isString).slice(-2).join(" "))

const isNumeric = (text: string) => /^-?\d+(\.\d+)?$/.test(text)

const TOKEN = /"([^"\n]{1,80})"|`([^`\n]{1,80})`|(?<!\w)'([^'\n]{1,80})'|[^\s"'`,;()[\]{}<>=]+/g

/** Only the start of a long text is looked at. */
const LONGEST = 1_000

const rankOf = (word: string) => {
  if (isNumeric(word)) return /^\d{4,}$/.test(word) ? 2 : 1
  if (!/[\p{L}\d]/u.test(word)) return 0
  return /[\d/_@.:]/.test(word) ? 2 : /-|[A-Z]{2}/.test(word) ? 1.5 : 0
}

/** Values that may have spaces in them: a list's item, the text after `key:`, and a run of capitalised words. */
const PHRASES = [
  /^[ \t]*(?:[-*•]|\d+[.)]) +(?<phrase>[^\n(:]{1,80})/gm,
  /(?<key>\b\w+): +(?<phrase>[^\n,;(]{1,80}?)(?=[\n,;(]|\.\s|\.?$)/g,
  /(?<phrase>\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)+)/gu
]

export const inText = (whole: string, topic: Value["topic"], names: Value["names"] = []): Array<Value> => {
  const text = whole.slice(0, LONGEST)
  let before: Array<string> = []
  const words = [...text.matchAll(TOKEN)].flatMap(([token, ...quoted]) => {
    const quotation = quoted.find(Predicate.isNotUndefined)
    const word = quotation ?? token.replace(/^[$€£#](?=\d)|(?<=[^.])[.:!?%]+$/g, "")
    const rank = quotation === undefined ? rankOf(word) : 2
    const value = { text: word, names: [...names, ...before.flatMap(wordsIn)], topic, rank }
    // Words name only the next value, and only within their sentence.
    before = /[.!?]$/.test(token) ? [] : rank > 0 ? [word] : [...before.slice(-2), word]
    return rank > 0 || word.length > 2 ? [value] : []
  })
  const phrases = PHRASES.flatMap((pattern) => [...text.matchAll(pattern)]).map(({ groups }) => {
    const { phrase = "", key = "" } = groups!
    return { text: phrase.trim(), names: [...names, ...wordsIn(key)], topic, rank: 1.5 }
  })
  return [...words, ...phrases]
}

export const inJson = (json: unknown, topic: Value["topic"]) =>
  leavesOf(json).flatMap(([path, leaf]): Array<Value> => {
    if (!Predicate.isString(leaf) && !Predicate.isNumber(leaf)) return []
    const [text, names] = [String(leaf), nameOf(path)]
    const whole = { text, names, topic, rank: isNumeric(text) ? 1 : 2 }
    return /\s/.test(text) ? [...(text.length <= 80 ? [{ ...whole, rank: 1.5 }] : []), ...inText(text, topic)] : [whole]
  })

export const inResult = (text: string, topic: Value["topic"]) => {
  const json = parseJson(text)
  return json === undefined ? inText(text, topic) : inJson(json, topic)
}

export const inDescriptions = byIdentity((tools: ModelRequest["tools"]) =>
  tools.flatMap(({ name, description = "", parameters }) => {
    const topic = wordsIn(name)
    const inParameters = leavesOf(parameters).flatMap(([path, leaf]) => {
      const names = wordsIn(String(path[path.lastIndexOf("properties") + 1]))
      if (path.at(-1) === "description") return inText(String(leaf), topic, names)
      const isExample = path.some((key) => /^(examples|default|maximum|minimum)$/.test(String(key)))
      return isExample ? inJson(leaf, topic).map((value) => ({ ...value, names })) : []
    })
    return [...inParameters, ...inText(description, topic)]
  })
)

const shared = (a: ReadonlyArray<string>, b: ReadonlyArray<string>) => a.filter((word) => b.includes(word)).length

/** The texts that could stand at a parameter, the likeliest first, and of those the first given. */
export const ranked = (
  values: ReadonlyArray<Value>,
  names: Value["names"],
  topic: Value["topic"],
  isNumber: boolean
) => {
  const latest = values[0]?.serial ?? 0
  const fit = (value: Value) =>
    2 / (1 + Math.abs(latest - (value.serial ?? latest))) +
    (isNumber ? 0 : 3 * value.rank) +
    4 * shared(names, value.names) +
    2 * shared(names, value.topic) +
    Math.min(1, shared(topic, value.topic))
  const scored = values
    .filter(({ text }) => !isNumber || isNumeric(text))
    .map((value) => [fit(value), value.text] as const)
  return [...new Set(scored.sort(([a], [b]) => b - a).map(([, text]) => text))]
}
