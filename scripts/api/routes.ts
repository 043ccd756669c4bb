/** Each HTTP route of `Api`, with its parameters, bodies and statuses. */
import * as OpenApi from "effect/http-api/OpenApi"
import { Api } from "../../src/builtin/http/index.ts"

interface Shape {
  readonly $ref?: string
  readonly anyOf?: ReadonlyArray<Shape>
  readonly enum?: ReadonlyArray<unknown>
  readonly items?: Shape
  readonly properties?: Record<string, Shape>
  readonly required?: ReadonlyArray<string>
  readonly type?: string
}

/** A JSON Schema, written as a type. */
const typeOf = (shape: Shape, indent: string): string => {
  const { $ref, anyOf, items, properties, required = [], type = "unknown" } = shape
  if ($ref) return $ref.replace(/.*\//, "")
  if (anyOf) return [...new Set(anyOf.map((each) => typeOf(each, indent)))].join(" | ")
  if (shape.enum) return shape.enum.map((each) => JSON.stringify(each)).join(" | ")
  if (items) return `Array<${typeOf(items, indent)}>`
  if (!properties) return type
  const fields = Object.entries(properties).map(
    ([name, field]) => `${name}${required.includes(name) ? "" : "?"}: ${typeOf(field, `${indent}  `)}`
  )
  const inline = `{ ${fields.join(", ")} }`
  return inline.length < 100 ? inline : `{\n${fields.map((field) => `${indent}  ${field}\n`).join("")}${indent}}`
}

const bodies = (label: string, content: Record<string, { readonly schema: Shape }> = {}) =>
  Object.entries(content).map(([media, { schema }]) => `  ${label} ${media} ${typeOf(schema, "  ")}`)

const linesOf = (route: string, { parameters, requestBody, responses }: OpenApi.OpenAPISpecOperation) => [
  `${route} -> ${Object.keys(responses).join(" ")}`,
  ...parameters.map((each) => `  ${each.in} ${each.name}${each.required ? "" : "?"}`),
  ...bodies("body", requestBody?.content),
  // A refusal is always an `ErrorJson`.
  ...Object.entries(responses).flatMap(([status, { content }]) => (Number(status) < 400 ? bodies(status, content) : []))
]

export const routes = () => {
  const { components, paths } = OpenApi.fromApi(Api)
  const operations = Object.entries(paths).flatMap(([path, { get, post }]) => [
    ...(get ? [linesOf(`GET ${path}`, get)] : []),
    ...(post ? [linesOf(`POST ${path}`, post)] : [])
  ])
  const named = Object.entries(components.schemas).map(([name, shape]) => `${name} = ${typeOf(shape, "")}`)
  return [...operations.map((lines) => lines.join("\n")), ...named].join("\n\n")
}
