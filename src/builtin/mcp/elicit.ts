/** A server's request for input, as a question that a person answers in one line. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import { parseJson } from "../../core/index.ts"
import { type Fields, fieldsOf } from "./Connection.ts"
import { parametersOf } from "./parameters.ts"

/** How often a person is asked, if the replies do not fit. */
const TRIES = 3

const listOf = (value: unknown): ReadonlyArray<unknown> => (Array.isArray(value) ? value : [])

const [YES, NO] = [/^(y|yes|ok|true|done)$/i, /^(n|no|false)$/i]

const choicesOf = (field: Fields) => [
  ...listOf(field.enum).map((value, at) => ({ value, title: listOf(field.enumNames)[at] })),
  ...listOf(field.oneOf ?? field.anyOf).map((each) => ({ value: fieldsOf(each).const, title: fieldsOf(each).title }))
]

const describe = (name: string, field: Fields, isRequired: boolean) => {
  const choices = choicesOf(field.type === "array" ? fieldsOf(field.items) : field).map(
    ({ value, title }) => title ?? value
  )
  const notes = [
    field.description ?? field.title,
    choices.length > 0
      ? choices.join(field.type === "array" ? " and/or " : " or ")
      : field.type === "boolean" && "yes or no",
    field.default === undefined ? !isRequired && "optional" : `${JSON.stringify(field.default)} by default`
  ].filter(Predicate.isString)
  return notes.length > 0 ? `${name} (${notes.join(", ")})` : name
}

/** Text that does not fit stays text, for the schema to refuse. */
const valueOf = (field: Fields, text: string): unknown => {
  if (field.type === "array") return text.split(",").map((each) => valueOf(fieldsOf(field.items), each.trim()))
  if (field.type === "boolean") return YES.test(text) || (NO.test(text) ? false : text)
  if (field.type === "number" || field.type === "integer") return parseJson(text) ?? text
  const isSame = (each: unknown) => String(each).toLowerCase() === text.toLowerCase()
  return choicesOf(field).find(({ value, title }) => isSame(value) || isSame(title))?.value ?? text
}

/** A reply is JSON, or `name=value` pairs, or else the value of the `main` field. */
const valuesIn = (reply: string, fields: Readonly<Record<string, Fields>>, main: string | undefined) => {
  const json = parseJson(reply)
  if (Predicate.isObject(json)) return json
  const pairs = reply.split(/[;\n](?=\s*[\w.-]+\s*=)/).map((pair) => /^\s*([\w.-]+)\s*=(.*)$/s.exec(pair) ?? [])
  if (pairs.some(([, name = ""]) => Object.hasOwn(fields, name)))
    return Object.fromEntries(pairs.map(([, name = "", text = ""]) => [name, valueOf(fields[name] ?? {}, text.trim())]))
  if (reply === "") return {}
  return main === undefined ? undefined : { [main]: valueOf(fields[main] ?? {}, reply) }
}

/** `ask` gives the person's reply, or nothing if they refuse. */
export const elicit = Effect.fnUntraced(function* <E, R>(
  { message, requestedSchema, url }: Fields,
  ask: (question: string) => Effect.Effect<string | undefined, E, R>
): Effect.fn.Return<Fields, E, R> {
  const schema = fieldsOf(requestedSchema)
  const fields = Record.map(fieldsOf(schema.properties), fieldsOf)
  const [names, required] = [Object.keys(fields), listOf(schema.required).map(String)]
  if (names.length === 0) {
    const how = Predicate.isString(url)
      ? `If you trust the address, open ${url} and then reply yes.`
      : "Reply yes or no."
    const isYes = YES.test((yield* ask(`${String(message)}\n${how}`))?.trim() ?? "")
    return isYes ? { action: "accept", ...(url === undefined && { content: {} }) } : { action: "decline" }
  }

  const [main] = [names, required].find(({ length }) => length === 1) ?? []
  const how =
    names.length === 1 ? "Reply with" : `Reply with ${main ? `the ${main} alone, or ` : ""}name=value; name=value for`
  const form = `${how}: ${names.map((name) => describe(name, fields[name]!, required.includes(name))).join("; ")}`
  const defaults = Record.filter(
    Record.map(fields, (field) => field.default),
    Predicate.isNotNullish
  )
  const checker = Result.try(() => parametersOf({ ...schema, additionalProperties: false }, (text) => text))
  let problem = ""
  for (let tries = 0; tries < TRIES; tries++) {
    const reply = yield* ask(`${problem}${String(message)}\n${form}`)
    if (reply === undefined) return { action: "decline" }
    const values = valuesIn(reply.trim(), fields, main)
    const content = { ...defaults, ...values }
    const { issues = [] } = Result.isSuccess(checker) ? checker.success["~standard"].validate(content) : {}
    if (values !== undefined && issues.length === 0) return { action: "accept", content }
    const faults = issues.map(({ message, path = [] }) => [...path.filter(Predicate.isString), message].join(" "))
    problem = `That reply does not fit: ${values === undefined ? "it names no field" : faults.join(", ")}.\n`
  }
  return { action: "cancel" }
})
