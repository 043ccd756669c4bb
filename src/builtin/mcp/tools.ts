/** One server's tools, and two more for its resources, each with a handler that calls the server. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as McpSchema from "effect/ai/McpSchema"
import * as Tool from "effect/ai/Tool"
import { DataFlow, standardTool, Touches } from "../../agent/index.ts"
import { clip, errorJson } from "../../core/index.ts"
import { type BoundTool, Plugin } from "../../plugin/index.ts"
import type { Turn } from "../../stage/index.ts"
import type { TapeStore } from "../../tape/index.ts"
import { isSecretFile } from "../secretFiles.ts"
import type { Call, Work } from "./call.ts"
import { type Fields, Trouble } from "./Connection.ts"
import { type Listed, type Listing, readAll } from "./listing.ts"
import { parametersOf } from "./parameters.ts"
import type { Server } from "./server.ts"

export const LONGEST_DESCRIPTION = 10_000

interface Remote extends Listed {
  readonly work: (args: Fields) => Work
}

/** A tool that is ready but for its name, which depends on the other tools. */
export interface Offer {
  readonly name: string
  readonly bind: (name: string) => BoundTool<Turn | TapeStore>
}

const calling = ({ hints, tool }: Listed): Remote => ({
  tool,
  hints,
  work: (args) => (connection, listener) =>
    Effect.filterOrFail(
      connection.request({ method: "tools/call", params: { name: tool.name, arguments: args }, tool }, listener),
      ({ content }) => Array.isArray(content ?? []),
      () => new Trouble({ message: 'The "content" of its answer is not a list' })
    )
})

const reading = (name: string, description: string, schema: Fields, work: Remote["work"]): Remote => {
  const inputSchema = { type: "object", additionalProperties: false, ...schema }
  const tool = Schema.decodeUnknownSync(McpSchema.Tool)({ name, description, inputSchema })
  return { tool, hints: { readOnlyHint: true }, work }
}

const RESOURCE_TOOLS = [
  reading("list_resources", "Lists this server's resources, and templates for the URIs of more.", {}, () =>
    Effect.fnUntraced(function* (connection) {
      const resources = yield* readAll(connection, "resources/list", "resources")
      // Many servers have no such method.
      const templates = yield* Effect.catchIf(
        readAll(connection, "resources/templates/list", "resourceTemplates"),
        ({ isRefusal }) => isRefusal === true,
        () => Effect.succeed([])
      )
      const lines = [...resources, ...templates].map(
        ({ uriTemplate, uri = uriTemplate, name, mimeType, description }) =>
          [uri, name, mimeType, description].filter(Predicate.isString).join(" | ")
      )
      return { content: [{ text: lines.join("\n") || "There are no resources." }] }
    })
  ),
  reading(
    "read_resource",
    "Reads one of this server's resources by its URI.",
    { properties: { uri: { type: "string" } }, required: ["uri"] },
    (params) => (connection, listener) =>
      Effect.map(connection.request({ method: "resources/read", params }, listener), ({ contents }) => ({
        content: contents
      }))
  )
]

/** The secret file that a call names, as its `path` or `uri` for example. */
const secretIn = (args: Fields) =>
  Object.entries(args)
    .flatMap(([key, value]) => (/path|file|uri|source/i.test(key) ? [value].flat() : []))
    .filter(Predicate.isString)
    .find(isSecretFile)

/**
 * A program on this machine may work on the workspace, so its calls keep their order with the file tools'. They wait
 * for another server's only if a tool takes a path or a command. A search of the world outside waits for nothing.
 */
const touchedBy = ({ alias, settings }: Server, { hints, tool }: Listed) => {
  if (settings.command === undefined) return undefined
  const names = Object.keys(tool.inputSchema.properties ?? {})
  if (names.some((name) => /path|file|dir|folder|repo|cwd|source|command/i.test(name))) return "workspace"
  return hints.readOnlyHint && hints.openWorldHint ? undefined : `workspace/mcp.${alias}`
}

/** It throws for a tool that cannot be offered. */
const offer = (server: Server, call: Call, listed: Remote): Offer => {
  const { tool: remote, work } = listed
  const { conceal, settings } = server
  const parameters = parametersOf(remote.inputSchema, conceal)
  const description = remote.description && clip(conceal(remote.description), LONGEST_DESCRIPTION)
  // A hint is only the server's own word.
  const hints = settings["trust-hints"] === true ? listed.hints : undefined
  const isOpen = hints?.openWorldHint ?? true
  const flow = { readsUntrusted: isOpen, sends: isOpen || settings.url !== undefined }
  const bind = (name: string) =>
    Plugin.tool(
      standardTool(name, { description, parameters })
        .annotate(Tool.Readonly, hints?.readOnlyHint ?? false)
        .annotate(Tool.Idempotent, hints?.idempotentHint ?? false)
        .annotate(Tool.Destructive, hints?.readOnlyHint !== true && (hints?.destructiveHint ?? true))
        .annotate(Tool.OpenWorld, isOpen)
        .annotate(Touches, touchedBy(server, listed))
        .annotate(DataFlow.Declared, (args) => ({ ...flow, readsPrivate: secretIn(args) })),
      (args, context) => call(work(args), context)
    )
  return { name: remote.name, bind }
}

/** The tools by name, so that requests stay the same in whatever order the server lists them, and what is left out. */
export const offersOf = (server: Server, call: Call, { hasResources, malformed, tools }: Listing) => {
  const { tools: wanted } = server.settings
  const isWanted = (name: string) => wanted?.includes(name) ?? true
  const skipped = malformed.filter(({ kind, name }) => kind !== "tool" || isWanted(name))
  const skip = (name: string, problem: string) => void skipped.push({ kind: "tool", name, problem })
  const byName = Arr.groupBy([...tools.map(calling), ...(hasResources ? RESOURCE_TOOLS : [])], ({ tool }) => tool.name)
  const offers: Array<Offer> = []
  for (const name of Object.keys(byName).filter(isWanted).toSorted()) {
    const [first, second] = byName[name]!
    if (second !== undefined && !RESOURCE_TOOLS.includes(second)) skip(name, "it is listed twice, and the first stands")
    const made = Result.try(() => offer(server, call, first))
    if (Result.isSuccess(made)) offers.push(made.success)
    else skip(name, errorJson(made.failure).message)
  }
  for (const name of wanted ?? []) {
    if (!Object.hasOwn(byName, name) && !malformed.some((each) => each.name === name))
      skip(name, "the server has no tool of that name")
  }
  return { offers, skipped }
}
