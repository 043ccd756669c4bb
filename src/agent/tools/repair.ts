/** Mends the slips that models make in arguments, wherever the tool's JSON Schema leaves only one reading. */
import * as Arr from "effect/Array"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { frozen } from "../../core/data/frozen.ts"
import type { ToolCallPart } from "../../core/Message.ts"
import type { MountedAgent } from "../MountedAgent.ts"
import { argumentsOf } from "./arguments.ts"

/** The keywords that matter here. */
interface Shape {
  readonly $ref?: string
  readonly type?: string | ReadonlyArray<string>
  readonly const?: unknown
  readonly enum?: ReadonlyArray<unknown>
  readonly anyOf?: ReadonlyArray<Shape>
  readonly allOf?: ReadonlyArray<Shape>
  readonly oneOf?: ReadonlyArray<Shape>
  readonly properties?: Readonly<Record<string, Shape>>
  readonly required?: ReadonlyArray<string>
  readonly additionalProperties?: Shape | boolean
  readonly items?: Shape
  readonly prefixItems?: ReadonlyArray<Shape>
}

/** Text that is nested more deeply than this is left as it is. */
const DEEPEST = 32

const fromJson = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Unknown))
const kindOf = (value: unknown) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value)
const choicesOf = (shape: Shape) => ("const" in shape ? [shape.const] : shape.enum)
const looksLike = (one: string, other: string) => plain(one) === plain(other)
const plain = (name: string) => name.toLowerCase().replace(/(?<=\w)[_-](?=\w)/g, "")

const fits = (shape: Shape, value: unknown) =>
  (choicesOf(shape)?.some((each) => Equal.equals(each, value)) ?? true) &&
  Arr.ensure(shape.type ?? kindOf(value)).some(
    (type) => type === kindOf(value) || (type === "integer" && Number.isInteger(value))
  )

/** Text as JSON, or as Python prints a list, a dictionary or a boolean where no quote is in doubt. */
const parsed = (text: string) =>
  fromJson(/^\s*(true|false)\s*$/i.test(text) ? text.toLowerCase() : text).pipe(
    Option.orElse(() => (/^\s*[[{][^"\\]*$/.test(text) ? fromJson(text.replaceAll("'", '"')) : Option.none())),
    // Digits that a number cannot hold would become another number.
    Option.filter((each) => !Predicate.isNumber(each) || Math.abs(each) <= Number.MAX_SAFE_INTEGER)
  )

/** What a value that does not fit may have been meant as. A number is never taken for free text: its digits are lost. */
const readingsOf = (shapes: ReadonlyArray<Shape>, value: unknown): ReadonlyArray<unknown> => {
  if (value === null || Array.isArray(value)) return []
  const text = Predicate.isString(value) ? value : JSON.stringify(value)
  const named = shapes
    .flatMap((each) => choicesOf(each) ?? [])
    .filter((each) => Predicate.isString(each) && looksLike(each, text))
  const readings = [...new Set(named), ...(Predicate.isString(value) ? Option.toArray(parsed(value)) : [])]
  // With a space or a comma in it, text may be one item or several. "null" may be none.
  const isOneItem =
    !Predicate.isString(value) || /^(?!(null|None)$)[^\s,;[\]"]+$/.test(value) || readings.some(Predicate.isObject)
  const fitting = (all: ReadonlyArray<unknown>) => all.filter((each) => shapes.some((shape) => fits(shape, each)))
  return fitting(readings).length > 0 ? fitting(readings) : fitting(isOneItem ? [[value]] : [])
}

/** Arguments that fit are given back as they are, and so is whatever could be read in two ways. */
export const repair = (parameters: object, args: Schema.JsonObject): Schema.JsonObject => {
  const root: Shape = parameters

  const target = (pointer: string): Shape | undefined =>
    pointer
      .split("/")
      .slice(1)
      .reduce((shape, key) => Object(shape)[key.replaceAll("~1", "/").replaceAll("~0", "~")], root)

  const alternatives = (shape: Shape | boolean | undefined, seen = new Set<Shape>()): ReadonlyArray<Shape> => {
    if (!Predicate.isObjectKeyword(shape)) return [{}]
    if (seen.has(shape)) return []
    seen.add(shape)
    const only = shape.allOf?.length === 1 ? shape.allOf : undefined
    const members = shape.$ref ? [target(shape.$ref)] : (shape.anyOf ?? shape.oneOf ?? only)
    return members === undefined || shape.type ? [shape] : members.flatMap((each) => alternatives(each, seen))
  }

  const mend = (given: Shape | boolean | undefined, value: unknown, depth: number): unknown => {
    const shapes = alternatives(given)
    const [meant = value, ...others] = shapes.some((each) => fits(each, value)) ? [] : readingsOf(shapes, value)
    if (others.length > 0 || depth > DEEPEST) return value
    const [shape, ...rivals] = shapes.filter((each) => fits(each, meant) && !contradicts(each, meant))
    if (shape === undefined || rivals.length > 0) return meant
    if (Array.isArray(meant))
      return meant.map((item, at) => mend(shape.prefixItems?.[at] ?? shape.items, item, depth + 1))
    return Predicate.isObject(meant) ? mendFields(shape, meant, depth + 1) : meant
  }

  /** Whether an object has another member's tag. */
  const contradicts = ({ properties = {} }: Shape, value: unknown) =>
    Predicate.isObject(value) &&
    Object.entries(properties).some(
      ([key, field]) => choicesOf(Object(field))?.length === 1 && key in value && !fits(field, value[key])
    )

  const mendFields = (
    { properties = {}, required = [], additionalProperties }: Shape,
    value: object,
    depth: number
  ) => {
    const keys = Object.keys(value)
    const nameOf = (key: string) => {
      if (Object.hasOwn(properties, key) || typeof additionalProperties === "object") return key
      const [name, ...others] = Object.keys(properties).filter((each) => looksLike(each, key))
      return name && others.length === 0 && keys.filter((each) => looksLike(each, key)).length === 1 ? name : key
    }
    const fields = Object.entries(value).flatMap(([key, field]) => {
      const name = nameOf(key)
      const shape = Object.hasOwn(properties, name) ? properties[name] : additionalProperties
      const isLeftOut =
        field === null && !required.includes(name) && !alternatives(shape).some((each) => fits(each, null))
      return isLeftOut ? [] : [[name, mend(shape, field, depth)] as const]
    })
    return Object.fromEntries(fields)
  }

  // Whatever was put in place of a JSON value is JSON too. Text that was parsed may be too deep for the tape.
  const mended = Option.liftThrowable(() => frozen([mend(root, args, 0)])[0] as Schema.JsonObject)()
  return Option.getOrElse(mended, () => args)
}

/** A model's arguments, mended, or what is wrong with them. */
export const mendedArguments = ({ tools }: MountedAgent, call: ToolCallPart) => {
  const parameters = tools.get(call.name)?.value.spec.parameters
  return Result.map(argumentsOf(call), (args) => (parameters ? repair(parameters, args) : args))
}
