/** A server's JSON Schema as a tool's parameters. Ajv checks it, since Effect's importer takes only a subset. */
import { Ajv, type ErrorObject, type Options } from "ajv"
import { Ajv2020 } from "ajv/dist/2020.js"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema"
import { createContext, Script } from "node:vm"

type Json = Readonly<Record<string, unknown>>

const MAX_CHARACTERS = 100_000
const MAX_DEPTH = 50
const MAX_CHECK_MILLIS = 1000

/** Python's and Go's ways to write what JavaScript writes otherwise. */
const FOREIGN: Readonly<Record<string, string>> = { "\\A": "^", "\\Z": "$", "\\z": "$", "(?P<": "(?<" }

/** Patterns come from other languages. One that cannot be read here is left for the server to check. */
const readPattern = (given: string) => {
  const [, flags = "", body = ""] = /^(?:\(\?([imsu]+)\))?(.*)$/s.exec(given)!
  const pattern = body.replace(/\\.|\(\?P<|\(\?P=(\w+)\)/g, (all, group) =>
    group ? `\\k<${group}>` : (FOREIGN[all] ?? all)
  )
  const read = (mode: string) =>
    Result.getOrUndefined(Result.try(() => new RegExp(pattern, flags.replace("u", "") + mode)))
  // Unicode mode refuses needless escapes, such as `\_`. The other mode would misread classes such as `[[:alpha:]]`.
  return read("u") ?? (/\[:\w+:\]|\\[pPQhRK]|\{,/.test(pattern) ? undefined : read(""))
}

const regExp = (pattern: string) => readPattern(pattern) ?? /(?:)/

/** A keyword that would cost the whole tool: a pattern that cannot be read, or a flag from an old draft. */
const isUnusable = (key: string, value: unknown) =>
  key === "pattern"
    ? Predicate.isString(value) && readPattern(value) === undefined
    : /^(required|exclusiveM(in|ax)imum)$/.test(key) && Predicate.isBoolean(value)

const options: Options = {
  strict: false,
  allErrors: true,
  ownProperties: true,
  validateFormats: false,
  logger: false,
  code: { regExp: Object.assign(regExp, { code: "" }) }
}
const [latest, draft7] = [new Ajv2020(options), new Ajv(options)]

const compile = (schema: Json, dialect: unknown) => {
  // Ajv remembers each `$id`, and two tools may have the same one.
  const using = (ajv: Ajv) => ajv.removeSchema().compile(schema)
  if (Predicate.isString(dialect) && /draft-0\d|2019-09/.test(dialect)) return using(draft7)
  return Result.getOrElse(
    Result.try(() => using(latest)),
    () => using(draft7)
  )
}

const [context, script] = [createContext(), new Script("work()")]

/** A pattern can backtrack for hours, and only a script can be stopped while it runs. */
const briefly = (work: () => boolean) =>
  Result.try(() => script.runInContext(Object.assign(context, { work }), { timeout: MAX_CHECK_MILLIS }) === true)

const isTooDeep = (value: unknown, room = MAX_DEPTH): boolean =>
  Predicate.isObjectKeyword(value) && (room === 0 || Object.values(value).some((each) => isTooDeep(each, room - 1)))

const issueOf = ({ instancePath, message = "is wrong", params }: ErrorObject): StandardSchemaV1.Issue => {
  const detail: unknown = params.additionalProperty ?? params.allowedValues
  return {
    message: detail === undefined ? message : `${message} (${JSON.stringify(detail)})`,
    path: instancePath.split("/").slice(1)
  }
}

/** It throws for a schema that is unfit. */
export const parametersOf = (given: Json, conceal: (text: string) => string) => {
  if (isTooDeep(given)) throw new RangeError(`its schema is nested more than ${MAX_DEPTH} levels deep`)
  const { $async: _ajvOnly, $schema: dialect, ...rest } = given
  const schema: Json = JSON.parse(JSON.stringify(rest, (key, value) => (isUnusable(key, value) ? undefined : value)))
  const text = JSON.stringify(schema, (_, value: unknown) => (Predicate.isString(value) ? conceal(value) : value))
  if (text.length > MAX_CHARACTERS) throw new RangeError(`its schema is longer than ${MAX_CHARACTERS} characters`)
  const isValid = compile(schema, dialect)
  const advertised: Json = JSON.parse(text)

  const validate = (value: unknown): StandardSchemaV1.Result<Json> => {
    const checked = briefly(() => isValid(value))
    if (Result.isFailure(checked)) return { issues: [{ message: "The server's schema takes too long to check them." }] }
    if (checked.success && Predicate.isObject(value)) return { value }
    return { issues: (isValid.errors ?? []).map(issueOf).map((each) => ({ ...each, message: conceal(each.message) })) }
  }
  const jsonSchema = { input: () => advertised, output: () => advertised }
  const parameters: { readonly "~standard": { readonly validate: typeof validate } } & StandardSchemaV1<Json> &
    StandardJSONSchemaV1<Json> = {
    "~standard": { version: 1, vendor: "ajv", validate, jsonSchema }
  }
  return parameters
}
