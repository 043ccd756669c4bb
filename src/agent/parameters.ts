/** Validates a tool's arguments, whichever kind of schema describes them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as JsonSchema from "effect/JsonSchema"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as SchemaRepresentation from "effect/SchemaRepresentation"
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "effect/StandardSchema"
import * as Tool from "effect/ai/Tool"
import { answer } from "../core/Answer.ts"

/** Arguments that a tool accepts. */
export interface Validated {
  /** What guards see and the handler gets. */
  readonly value: Readonly<Record<string, unknown>>
  /** What is recorded. Validating it gives `value` again. */
  readonly json: Schema.Json
}

/** It fails with what is wrong, in words for the model. */
export type Validate = (json: Schema.Json) => Effect.Effect<Validated, unknown>

const Standard = Context.Reference<StandardSchemaV1 | undefined>("effect-capstan/StandardParameters", {
  defaultValue: () => undefined
})

/** A Tool whose parameters are a Standard Schema with a JSON Schema, such as one from Zod 4. */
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

const fromStandard =
  (schema: StandardSchemaV1): Validate =>
  (json) =>
    Effect.flatMap(
      answer(() => schema["~standard"].validate(json)),
      (result) =>
        result.issues === undefined
          ? Effect.succeed({ value: result.value as Validated["value"], json }) // It was made from a JSON object.
          : Effect.fail(result.issues.map(describeIssue).join("\n"))
    )

/** A tool's schema as a codec to JSON. The builder has added the schema's services to its plugin's type. */
export const codecOf = <A>(schema: Schema.Top) => Schema.toCodecJson(schema) as unknown as Schema.Codec<A, Schema.Json>

const fromSchema = (schema: Schema.Top): Validate => {
  const codec = codecOf<Validated["value"]>(schema)
  const decode = Schema.decodeUnknownEffect(codec, { errors: "all" })
  const encode = Schema.encodeEffect(codec)
  // Encoding drops unknown fields and fills in defaults. A schema that only decodes is recorded as it was given.
  return (given) =>
    Effect.flatMap(decode(given), (value) =>
      Effect.match(encode(value), { onSuccess: (json) => ({ value, json }), onFailure: () => ({ value, json: given }) })
    )
}

/** It throws for a JSON Schema that cannot be checked. */
export const validatorOf = (tool: Tool.Any): Validate => {
  const standard = Context.get(tool.annotations, Standard)
  if (standard !== undefined) return fromStandard(standard)
  if (!Tool.isDynamic(tool) || tool.jsonSchema === undefined) return fromSchema(tool.parametersSchema)
  return fromSchema(SchemaRepresentation.fromJsonSchemaDocument(JsonSchema.fromSchemaDraft2020_12(tool.jsonSchema)))
}
