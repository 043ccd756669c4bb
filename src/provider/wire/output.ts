/** An output Schema, as providers' structured output takes it. */
import type * as JsonSchema from "effect/JsonSchema"
import { byIdentity } from "../../core/data/byIdentity.ts"
import { type Fields, fields, items, string } from "./json.ts"

/** Every provider knows these. The other constraints are in the system prompt, and are checked on the answer. */
const SHARED_KEYWORDS = ["type", "description", "enum", "const", "required", "$ref"]

interface Closed {
  /** With only the shared keywords, and with objects that take no further properties. */
  readonly schema: Fields
  /** It describes every value in full, which it does not if it has a record, a tuple or an unknown. */
  readonly isExact: boolean
  readonly hasOptional: boolean
}

export const closed = byIdentity((root: JsonSchema.JsonSchema): Closed => {
  let [isExact, hasOptional] = [true, false]
  const closeEach = (named: unknown) =>
    Object.fromEntries(Object.entries(fields(named)).map(([name, each]) => [name, close(each)]))
  const close = (value: unknown): Fields => {
    const node = fields(value)
    const { properties, additionalProperties, prefixItems, type } = node
    const choices = items(node.anyOf ?? node.oneOf)
    const isOpen = type === "object" && (properties === undefined || additionalProperties instanceof Object)
    const isUnknown = [type, node.$ref, node.enum, node.const, choices[0]].every((each) => each === undefined)
    if (isOpen || isUnknown || prefixItems !== undefined || (type === "array" && !node.items)) isExact = false
    hasOptional ||= Object.keys(fields(properties)).length > items(node.required).length
    return {
      ...Object.fromEntries(Object.entries(node).filter(([keyword]) => SHARED_KEYWORDS.includes(keyword))),
      ...(properties !== undefined && { properties: closeEach(properties), additionalProperties: false }),
      ...(node.items !== undefined && { items: close(node.items) }),
      ...(choices.length > 0 && { anyOf: choices.map(close) }),
      ...(node.$defs !== undefined && { $defs: closeEach(node.$defs) })
    }
  }
  // The Schema of a class is a reference, and providers want an object at the top.
  const target = fields(root.$defs)[string(root.$ref).replace("#/$defs/", "")]
  const schema = close(target === undefined ? root : { ...fields(target), $defs: root.$defs })
  return { schema, isExact, hasOptional }
})

/** The format for OpenAI's two protocols. They take only an object, and are strict only about required properties. */
export const openAiFormat = (output: JsonSchema.JsonSchema | undefined) => {
  if (output === undefined) return undefined
  const { schema, isExact, hasOptional } = closed(output)
  if (schema.type !== "object") return undefined
  return { name: "answer", strict: isExact && !hasOptional, schema: isExact ? schema : output }
}

/** Servers of open models enforce a format with a grammar, and that keeps the model from calling any tool. */
export const mixesFormatWithTools = (model: string): boolean => /(^|\/)(gpt-\d|o\d|claude|grok|gemini)/i.test(model)
