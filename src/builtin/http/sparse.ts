/** A response leaves out a field that has no value. Effect's JSON codec would write `null`, and describe it so. */
import type * as JsonSchema from "effect/JsonSchema"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as SchemaGetter from "effect/SchemaGetter"

/** The Schema of a response that has optional fields, at any depth. */
export const sparse = <S extends Schema.Top>(schema: S) =>
  schema.pipe(
    Schema.decodeTo(Schema.toType(schema), {
      decode: SchemaGetter.passthrough(),
      encode: SchemaGetter.transform((value): S["Type"] => JSON.parse(JSON.stringify(value)))
    })
  )

const withoutNull = (field: JsonSchema.JsonSchema): JsonSchema.JsonSchema => {
  const { anyOf, ...rest } = field
  if (!Array.isArray(anyOf)) return field
  const others = anyOf.filter(({ type }) => type !== "null")
  return { ...rest, ...(others.length === 1 ? others[0] : { anyOf: others }) }
}

const isStruct = (value: unknown): value is { properties: JsonSchema.Definitions; required?: Array<string> } =>
  Predicate.isObject(value) && value.type === "object" && Predicate.isObject(value.properties)

/** Makes a part of an OpenAPI document say the same. */
export const describedSparse = <A>(part: A): A =>
  JSON.parse(JSON.stringify(part), (_, value: unknown) => {
    if (!isStruct(value)) return value
    const { properties, required = [] } = value
    return {
      ...value,
      properties: Record.map(properties, (field, name) => (required.includes(name) ? field : withoutNull(field)))
    }
  })
