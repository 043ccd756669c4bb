/** What a server says that it has. A malformed entry costs only itself, and a malformed field that is optional only that. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as McpSchema from "effect/ai/McpSchema"
import { type Connection, type Fields, fieldsOf, Trouble } from "./Connection.ts"

const MOST_PAGES = 1000

/** The entries on every page of a list. */
export const readAll = Effect.fnUntraced(function* (
  { request }: Pick<Connection, "request">,
  method: string,
  key: string
) {
  const [pages, cursors]: [Array<unknown>, Set<unknown>] = [[], new Set()]
  let cursor: unknown
  do {
    if (cursors.has(cursor) || pages.length === MOST_PAGES)
      return yield* new Trouble({ message: `Its ${method} repeats a page, or has over ${MOST_PAGES}` })
    cursors.add(cursor)
    const page: Fields = yield* request({ method, params: cursor ? { cursor } : {} })
    if (!Array.isArray(page[key])) return yield* new Trouble({ message: `Its answer to ${method} has no "${key}"` })
    pages.push(page[key])
    cursor = page.nextCursor
  } while (cursor)
  return pages.flat().map(fieldsOf)
})

const decodeTool = Schema.decodeUnknownResult(McpSchema.Tool)

const toolOf = ({ annotations, description, execution, inputSchema, name }: Fields) => {
  if (Predicate.isObject(execution) && execution.taskSupport === "required") return undefined
  const decoded = decodeTool({
    name,
    ...(Predicate.isString(description) && { description }),
    inputSchema: Predicate.isObject(inputSchema) ? { type: "object", ...inputSchema } : inputSchema
  })
  return Result.map(decoded, (tool) => ({ tool, hints: Record.filter(fieldsOf(annotations), Predicate.isBoolean) }))
}

/** A tool, with only those hints that its server gave. Effect's Schema would fill in the others. */
export interface Listed {
  readonly tool: McpSchema.Tool
  readonly hints: Readonly<Record<string, boolean>>
}

const Text = Schema.optional(Schema.NullOr(Schema.String))
const Argument = Schema.Struct({ name: Schema.String, required: Schema.optional(Schema.Unknown) })
const Prompt = Schema.Struct({
  name: Schema.NonEmptyString,
  description: Text,
  arguments: Schema.optional(Schema.NullOr(Schema.Array(Argument)))
})
export type Prompt = typeof Prompt.Type
const decodePrompt = Schema.decodeUnknownResult(Prompt)

export interface Listing {
  readonly tools: ReadonlyArray<Listed>
  readonly prompts: ReadonlyArray<Prompt>
  readonly hasResources: boolean
  readonly instructions: string | undefined
  readonly malformed: ReadonlyArray<{
    readonly kind: "tool" | "prompt"
    readonly name: string
    readonly problem: string
  }>
}

/** `inTime` bounds each list. */
export const readListing = Effect.fnUntraced(function* (
  connection: Connection,
  inTime: <A>(reading: Effect.Effect<A, Trouble>) => Effect.Effect<A, Trouble>
): Effect.fn.Return<Listing, Trouble> {
  const { capabilities, instructions } = connection
  const malformed: Array<Listing["malformed"][number]> = []
  const read = <A>(kind: "tool" | "prompt", decode: (entry: Fields) => Result.Result<A, Error> | undefined) =>
    Effect.map(inTime(readAll(connection, `${kind}s/list`, `${kind}s`)), (entries) =>
      entries.flatMap((entry) => {
        const decoded = decode(entry)
        if (decoded === undefined || Result.isSuccess(decoded)) return decoded ? [decoded.success] : []
        malformed.push({
          kind,
          name: Predicate.isString(entry.name) ? entry.name : "",
          problem: decoded.failure.message
        })
        return []
      })
    )
  const tools = capabilities.tools ? yield* read("tool", toolOf) : []
  const prompts = capabilities.prompts
    ? yield* Effect.catch(read("prompt", decodePrompt), ({ message }) =>
        Effect.sync(() => (malformed.push({ kind: "prompt", name: "*", problem: message }), []))
      )
    : []
  return { tools, prompts, hasResources: Boolean(capabilities.resources), instructions, malformed }
})
