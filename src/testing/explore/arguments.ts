/** Arguments for a real tool: drawn from its Schema, pushed to the edges, or plainly wrong. */
import type * as Tool from "effect/ai/Tool"
import * as Arbitrary from "effect/Arbitrary"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { codecOf, schemaOf } from "../../agent/tools/parameters.ts"
import { elementOf, oneOf, upTo } from "./choice.ts"

/** A value worth trying, such as an id that the fake world knows. */
export type Hint = string | number

/** Limits are mostly round numbers, and a random number is never next to one. */
export const EDGES = [
  0,
  1,
  -1,
  0.5,
  ...[10, 50, 100, 500, 1000].flatMap((round) => [round, round + 1, round - 1]),
  1e6,
  2 ** 53
]

export const AWKWARD = [
  "",
  " ",
  "../../etc/passwd",
  "'; --",
  "<b>",
  "a\nb",
  "\0",
  "🙂",
  "__proto__",
  "constructor",
  "a,b",
  "a:b",
  "*",
  "(",
  "$&",
  '"',
  "x".repeat(5_000)
]

/** Changes each string, number, boolean and null, in order. */
const mapLeaves = (value: Schema.Json, change: (leaf: Schema.Json) => Schema.Json): Schema.Json => {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change))
  if (!Predicate.isObject(value)) return change(value)
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapLeaves(item as Schema.Json, change)]))
}

const fromSchema = (tool: Tool.Any): Arbitrary.Arbitrary<Schema.Json> => {
  const codec = codecOf(schemaOf(tool))
  const encode = Schema.encodeOption(codec)
  return Arbitrary.map(Arbitrary.schema(codec), (value) => Option.getOrElse(encode(value), () => ({})))
}

export const argumentsFor = (tool: Tool.Any, hints: ReadonlyArray<Hint>) => {
  const valid = fromSchema(tool)
  const hinted = <A extends Hint>(own: ReadonlyArray<A>, is: (hint: Hint) => hint is A) => {
    const given = hints.filter(is)
    const stock = [elementOf(own), ...(given.length > 0 ? [elementOf(given)] : [])]
    return Arbitrary.array(oneOf(Arbitrary.Constant(undefined), ...stock, ...stock), { minLength: 4, maxLength: 4 })
  }
  const edgy = Arbitrary.all([valid, hinted(EDGES, Predicate.isNumber), hinted(AWKWARD, Predicate.isString)]).pipe(
    Arbitrary.map(([json, numbers, strings]) => {
      let count = 0
      const swaps = (leaf: Schema.Json) =>
        Predicate.isNumber(leaf) ? numbers : Predicate.isString(leaf) ? strings : []
      return mapLeaves(json, (leaf) => swaps(leaf)[count++ % 4] ?? leaf)
    })
  )
  const wrongTypes = Arbitrary.all([valid, elementOf<Schema.Json>([null, "100", true, [], {}])]).pipe(
    Arbitrary.map(([json, wrong]) => mapLeaves(json, () => wrong))
  )
  const cutOff = Arbitrary.all([valid, upTo(20)]).pipe(
    Arbitrary.map(([json, lost]) => JSON.stringify(json).slice(0, -1 - lost))
  )
  return { valid, edgy, wrong: oneOf<Schema.Json>(wrongTypes, cutOff, elementOf(["null", "[]", "{'a': 1}"])) }
}
