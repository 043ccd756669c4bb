/** An envelope is a message of any shape. These functions read one without knowing its transport. */
import * as Formatter from "effect/Formatter"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { Content } from "./Message.ts"

/**
 * A message that comes in or goes out: a plain object, a class instance or a `Map`. The default stages read `content`,
 * `session`, `channel` and `chatId`. A string, or an array of content parts, stands for an envelope with that content.
 */
export type Envelope = object | string

const isParts = Schema.is(Content)
const isContent = (value: unknown): value is Content =>
  typeof value === "string" || (Array.isArray(value) && isParts(value))

/** Reads one field of an envelope of any shape. Returns `fallback` if the field is missing or null. */
export const field = (envelope: Envelope, name: string, fallback?: unknown): unknown => {
  if (isContent(envelope)) return name === "content" ? envelope : fallback
  if (envelope instanceof Map) return envelope.get(name) ?? fallback
  const value: unknown = Predicate.hasProperty(envelope, name) ? envelope[name] : undefined
  // What every object inherits, such as `toString`, is not a field.
  return value === Reflect.get({}, name) ? fallback : (value ?? fallback)
}

/**
 * Reads an envelope's `content`. A missing one gives `""`, and one that is neither text nor parts is written out as
 * text.
 */
export const content = (envelope: Envelope): Content => {
  const value = field(envelope, "content", "")
  if (isContent(value)) return value
  return Predicate.isObjectKeyword(value) ? Formatter.formatJson(value) : String(value)
}

const getterNames = (prototype: object | null): Array<string> =>
  prototype === null || prototype === Object.prototype
    ? []
    : Object.entries(Object.getOwnPropertyDescriptors(prototype))
        .flatMap(([name, descriptor]) => (descriptor.get === undefined ? [] : [name]))
        .concat(getterNames(Reflect.getPrototypeOf(prototype)))

/** Copies an envelope's fields, a class's getters included, into a new, mutable, plain object. */
export const normalize = (envelope: Envelope): Record<string, unknown> => {
  if (isContent(envelope)) return { content: envelope }
  if (envelope instanceof Map) return Object.fromEntries(envelope)
  const names = [...Object.keys(envelope), ...getterNames(Reflect.getPrototypeOf(envelope))]
  return Object.fromEntries(names.map((name) => [name, Reflect.get(envelope, name)]))
}

/** Nothing, one envelope, or an array of them. */
export type Batch = Envelope | ReadonlyArray<Envelope> | null | undefined

/** Turns a `Batch` into an array of envelopes. */
export const unpackBatch = (batch: Batch): ReadonlyArray<Envelope> => {
  if (Predicate.isNullish(batch)) return []
  return Array.isArray(batch) ? batch.filter(Predicate.isNotNullish) : [batch]
}
