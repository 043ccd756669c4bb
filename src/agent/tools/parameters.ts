/** Validates a tool's arguments, whichever kind of schema describes them. */
import * as Tool from "effect/ai/Tool"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as JsonSchema from "effect/JsonSchema"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaRepresentation from "effect/SchemaRepresentation"
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema"
import { answer } from "../../core/Answer.ts"
import { clip } from "../../core/text/clip.ts"
import { isJson } from "../../core/data/json.ts"
import { snapshot } from "./arguments.ts"

/** Arguments that a tool accepts. */
export interface Validated {
  /** What the handler gets. */
  readonly value: Readonly<Record<string, unknown>>
  /** What guards and middleware see. An instance cannot be frozen, so where the schema can make another, it does. */
  readonly shown: Readonly<Record<string, unknown>>
  /** What is recorded. Validating it gives `value` again. */
  readonly json: Schema.JsonObject
}

/** It fails with what is wrong, in words for the model. */
export type Validate = (json: Schema.JsonObject) => Effect.Effect<Validated, unknown>

const Standard = Context.Reference<StandardSchemaV1 | undefined>("effect-capstan/StandardParameters", {
  defaultValue: () => undefined
})

/** Makes a `Tool` whose parameters are a Standard Schema that also has a JSON Schema, such as one from Zod 4. */
export const standardTool = <const Name extends string, Input, Output>(
  name: Name,
  options: {
    readonly description?: string | undefined
    readonly parameters: StandardSchemaV1<Input, Output> & StandardJSONSchemaV1<Input, Output>
  }
) => {
  const { $schema: _dialect, ...parameters } = options.parameters["~standard"].jsonSchema.input({
    target: "draft-2020-12"
  })
  const tool: Tool.Any = Tool.dynamic(name, { description: options.description, parameters }).annotate(
    Standard,
    options.parameters
  )
  // `validatorOf` decodes with the annotation, so a handler gets an `Output`.
  return tool as Tool.Tool<
    Name,
    { parameters: Schema.Codec<Output, Input>; success: Schema.Unknown; failure: Schema.Never; failureMode: "error" }
  >
}

const describeIssue = ({ message, path = [] }: StandardSchemaV1.Issue) => {
  const keys = path.map((segment) => String(Predicate.isObject(segment) ? segment.key : segment))
  return keys.length === 0 ? message : `${message} at ${keys.join(".")}`
}

/** A Standard Schema cannot encode. Its output is recorded where that validates to itself, and else its input. */
const fromStandard = (schema: StandardSchemaV1): Validate => {
  const decode = (json: Schema.Json) =>
    Effect.flatMap(
      answer(() => schema["~standard"].validate(json)),
      (result) =>
        result.issues === undefined
          ? Effect.succeed(result.value as Validated["value"]) // It was made from a JSON object.
          : Effect.fail(result.issues.map(describeIssue).join("\n"))
    )
  return Effect.fnUntraced(function* (given) {
    const value = yield* decode(given)
    const output = Result.getOrElse(snapshot(value), () => given)
    if (Equal.equals(output, given)) return { value, shown: value, json: given }
    const again = Result.flatMap(yield* Effect.result(decode(output)), snapshot)
    return {
      value,
      shown: value,
      json: Result.isSuccess(again) && Equal.equals(again.success, output) ? output : given
    }
  })
}

/** A tool's schema as a codec to JSON. The builder has added the schema's services to its plugin's type. */
export const codecOf = <A>(schema: Schema.Top) => Schema.toCodecJson(schema) as unknown as Schema.Codec<A, Schema.Json>

const fromSchema = (schema: Schema.Top, onExcessProperty: "ignore" | "error"): Validate => {
  const codec = codecOf<Validated["value"]>(schema)
  const decode = Schema.decodeUnknownEffect(codec, { errors: "all", onExcessProperty })
  const encode = Schema.encodeEffect(codec)
  // Encoding drops unknown fields and fills in defaults. A schema that only decodes is recorded as it was given.
  return Effect.fnUntraced(function* (given) {
    const value = yield* decode(given)
    const json = yield* Effect.orElseSucceed(encode(value), () => given)
    return {
      value,
      shown: isJson(value) ? value : yield* decode(json),
      json: Predicate.isObject(json) ? json : given
    } as Validated
  })
}

/** A tool's parameters as a Schema. Its patterns are its plugin's code, and are trusted as that is. */
export const schemaOf = (tool: Tool.Any): Schema.Top =>
  Tool.isDynamic(tool) && tool.jsonSchema !== undefined
    ? SchemaRepresentation.fromJsonSchemaDocument(JsonSchema.fromSchemaDraft2020_12(tool.jsonSchema), {
        patterns: "apply"
      })
    : tool.parametersSchema

/** A `Tool.Strict` tool refuses an argument that it does not know. This throws for a JSON Schema that cannot be checked. */
export const validatorOf = (tool: Tool.Any): Validate => {
  const standard = Context.get(tool.annotations, Standard)
  if (standard !== undefined) return fromStandard(standard)
  if (Tool.getStrictMode(tool) !== true) return fromSchema(schemaOf(tool), "ignore")
  const validate = fromSchema(schemaOf(tool), "error")
  const { properties, additionalProperties } = Tool.getJsonSchema(tool)
  const known = Object.keys(properties ?? {})
  const isClosed = known.length > 0 || additionalProperties === false
  return (given) => {
    const unknown = isClosed ? Object.keys(given).filter((key) => !known.includes(key)) : []
    if (unknown.length === 0) return validate(given)
    const names = clip(unknown.map((key) => JSON.stringify(key)).join(" or "), 300)
    const right = known.length > 0 ? `The arguments are: ${known.join(", ")}.` : "The tool takes none."
    return Effect.fail(`There is no argument ${names}. ${right}`)
  }
}
