/** Mends the slips that models make in arguments, wherever the tool's JSON Schema leaves only one reading. */
import * as Arr from "effect/Array"
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { frozen } from "../../core/frozen.ts"

/** The keywords that matter here. */
interface Shape {
  readonly $ref?: string
  readonly type?: string | ReadonlyArray<string>
  readonly const?: unknown
  readonly enum?: ReadonlyArray<unknown>
  readonly anyOf?: ReadonlyArray<Shape>
  readonly oneOf?: ReadonlyArray<Shape>
  readonly properties?: Readonly<Record<string, Shape>>
  readonly required?: ReadonlyArray<string>
  readonly additionalProperties?: Shape | boolean
  readonly items?: Shape
  readonly prefixItems?: ReadonlyArray<Shape>
  readonly $defs?: Readonly<Record<string, Shape>>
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

/** What a value that does not fit may have been meant as. A number is never taken for text: its digits are lost. */
const readingsOf = (shapes: ReadonlyArray<Shape>, value: unknown): ReadonlyArray<unknown> => {
  if (!Predicate.isString(value)) return value === null || Array.isArray(value) ? [] : [[value]]
  const choices = shapes.flatMap((each) => choicesOf(each) ?? [])
  const named = choices.filter((each) => Predicate.isString(each) && looksLike(each, value))
  const parsed = fromJson(/^(true|false)$/i.test(value) ? value.toLowerCase() : value)
  // Digits that a number cannot hold would become another number.
  const exact = Option.filter(parsed, (each) => !Predicate.isNumber(each) || Math.abs(each) <= Number.MAX_SAFE_INTEGER)
  // With a space or a comma in it, text may be one item or several.
  const alone = Option.isNone(parsed) && /^[^\s,;[\]]+$/.test(value) ? [[value]] : []
  return [...new Set(named), ...Option.toArray(exact), ...alone]
}

/** Arguments that fit are given back as they are, and so is whatever could be read in two ways. */
export const repair = (parameters: object, args: Schema.JsonObject): Schema.JsonObject => {
  const root: Shape = parameters

  const alternatives = (shape: Shape | boolean | undefined, depth = 0): ReadonlyArray<Shape> => {
    if (typeof shape !== "object" || depth > DEEPEST) return [{}]
    const members = shape.$ref ? [root.$defs?.[shape.$ref.replace("#/$defs/", "")]] : (shape.anyOf ?? shape.oneOf)
    return members === undefined || shape.type ? [shape] : members.flatMap((each) => alternatives(each, depth + 1))
  }

  const mend = (given: Shape | boolean | undefined, value: unknown, depth: number): unknown => {
    const shapes = alternatives(given)
    const isFitting = (each: unknown) => shapes.some((shape) => fits(shape, each))
    const [meant = value, ...others] = isFitting(value) ? [] : readingsOf(shapes, value).filter(isFitting)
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
