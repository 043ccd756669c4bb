/** Says what belongs at a key of `config.toml`, in TOML's terms. It reads the Schema, so a new key needs nothing here. */
import * as Predicate from "effect/Predicate"
import type { AST } from "effect/SchemaAST"

const keysOf = (ast: AST) => (ast._tag === "Objects" ? ast.propertySignatures.map(({ name }) => String(name)) : [])

const below = (ast: AST, key: string) =>
  ast._tag === "Objects"
    ? (ast.propertySignatures.find(({ name }) => name === key) ?? ast.indexSignatures[0])?.type
    : undefined

/** Its kind in words, and a value of that kind. */
const shapeOf = (ast: AST): readonly [words: string, sample: string] => {
  const checks = (ast.checks ?? []).map(({ annotations }) => annotations?.expected).filter(Predicate.isString)
  switch (ast._tag) {
    case "Boolean":
      return ["true or false", "true"]
    case "Number":
      return [`${checks.join(" and ") || "a number"}, with no quotes`, "N"]
    case "Literal":
      return [JSON.stringify(ast.literal), JSON.stringify(ast.literal)]
    case "Arrays":
      return ["a list", `[${ast.rest.map((each) => shapeOf(each)[1]).join("")}]`]
    case "Union": {
      const shapes = ast.types.map(shapeOf)
      return [shapes.map(([words]) => words).join(", or "), shapes[0]?.[1] ?? ""]
    }
    // A duration is the only `Schema.declare` type in the config file.
    case "Declaration":
      return ["a duration", '"10 minutes"']
    default:
      return ["text in quotes", '"..."']
  }
}

const dotted = (path: ReadonlyArray<string>) =>
  path.map((key) => (/^[\w-]+$/.test(key) ? key : JSON.stringify(key))).join(".")

/** The remedy for a fault at this path. */
export const adviceAt = (ast: AST, path: ReadonlyArray<string>, above: ReadonlyArray<string> = []): string => {
  const [key, ...rest] = path
  if (ast._tag !== "Objects") {
    const [words, sample] = shapeOf(ast)
    return `"${dotted(above)}" must be ${words}. Write ${dotted(above.slice(-1))} = ${sample}`
  }
  if (key === undefined) {
    const keys = keysOf(ast)
    const isOfTables = ast.indexSignatures[0]?.type._tag === "Objects"
    const heading = `[${dotted(above)}${isOfTables ? ".NAME" : ""}]`
    return `"${dotted(above)}" must be a table. Write ${heading} on a line, and under it ${keys.length > 0 ? `any of: ${keys.join(", ")}` : "its keys"}.`
  }
  const next = below(ast, key)
  if (next !== undefined) return adviceAt(next, rest, [...above, key])
  return `"${dotted([...above, key])}" is not a setting. They are: ${keysOf(ast).join(", ")}.`
}
