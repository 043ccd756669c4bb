/** An answer that must fit a Schema. */
import * as Tool from "effect/ai/Tool"
import * as Schema from "effect/Schema"
import { LimitError } from "../core/Errors.ts"
import { frozen } from "../core/data/frozen.ts"
import { codecOf } from "./tools/parameters.ts"

/** A JSON string cannot hold a line break, so a fence at the start of a line is never part of the value. */
const FENCED = /^```[^\n]*\n([^]*?)^```/m

/** Decodes an answer, or the first block of code in it. */
export const decoderOf = <A>(schema: Schema.Top) => {
  const decode = Schema.decodeUnknownEffect(Schema.fromJsonString(codecOf<A>(schema)), { errors: "all" })
  return (text: string) => decode(FENCED.exec(text)?.[1] ?? text)
}

/** It throws for a Schema that has no JSON Schema. */
export const mountOutput = (schema: Schema.Top) => {
  const jsonSchema = frozen(Tool.getJsonSchemaFromSchema(schema))
  const instruction = `When you have finished, answer with one JSON value and nothing else. It must fit this JSON Schema:\n${JSON.stringify(jsonSchema)}`
  return { instruction, schema, jsonSchema, decode: decoderOf(schema) }
}

export type Output = ReturnType<typeof mountOutput>

export const misfit = (agent: string, { message }: Schema.SchemaError, isCut = false) =>
  new LimitError({
    reason: "output",
    message: `The answer of agent "${agent}" ${isCut ? "was cut off by the output limit, and " : ""}does not fit its output Schema: ${message}`
  })
