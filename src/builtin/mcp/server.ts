/** One server's tools, each bound to a handler that calls it. */
import * as Effect from "effect/Effect"
import * as FiberHandle from "effect/FiberHandle"
import { flow } from "effect/Function"
import * as Result from "effect/Result"
import type * as McpSchema from "effect/ai/McpSchema"
import * as Tool from "effect/ai/Tool"
import { standardTool } from "../../agent/index.ts"
import { clip, errorJson } from "../../core/index.ts"
import { type BoundTool, type InProcessServer, Plugin } from "../../plugin/index.ts"
import { concealer } from "../../provider/index.ts"
import { type Settings, timeoutsOf } from "./config.ts"
import type { Listing, Trouble } from "./Connection.ts"
import { contentOf } from "./content.ts"
import { type Link, makeLink, within } from "./link.ts"
import { makeBearer } from "./oauth/bearer.ts"
import { parametersOf } from "./parameters.ts"
import { fillVariables } from "./variables.ts"

/** A server as it is declared. */
export interface Declared {
  readonly alias: string
  readonly settings: Settings
  readonly inProcess: InProcessServer | undefined
}

type Tools = ReadonlyArray<BoundTool<never>>

interface Server extends Declared {
  readonly link: Link
  /** Takes secrets out of a tool's definition or result. */
  readonly conceal: (text: string) => string
  /** Makes one safe line of a problem. */
  readonly tell: (problem: string) => string
}

/** A shorter value, such as `true`, is no secret, and to cut it out would spoil results. */
const SHORTEST_SECRET = 8
const LONGEST_PROBLEM = 2000
const LONGEST_DESCRIPTION = 10_000
/** How long a new session waits for a server that has failed before. */
const PATIENCE = "2 seconds"

const call = (server: Server, tool: McpSchema.Tool, args: Readonly<Record<string, unknown>>) => {
  const { alias, conceal, link, settings, tell } = server
  const unreached = ({ message }: Trouble) =>
    `The MCP server "${alias}" cannot be reached, so the tool did not run. ${tell(message)}`
  const unfinished = ({ isRefusal, message }: Trouble) =>
    isRefusal === true
      ? `The MCP server "${alias}" refused the call. ${tell(message)}`
      : `Outcome unknown: the call was sent to the MCP server "${alias}", and no result came. Check before running it again. ${tell(message)}`
  return Effect.mapError(link, unreached).pipe(
    Effect.flatMap((connection) =>
      connection.call(tool, args).pipe(within(timeoutsOf(settings).call, "timeout"), Effect.mapError(unfinished))
    ),
    Effect.scoped,
    Effect.tapError((problem) => Effect.logWarning(problem)),
    Effect.flatMap((result) => contentOf(result, conceal))
  )
}

/** It throws for a tool that cannot be offered. */
const bind = (server: Server, remote: McpSchema.Tool): BoundTool<never> => {
  const parameters = parametersOf(remote.inputSchema, server.conceal)
  const description = remote.description && clip(server.conceal(remote.description), LONGEST_DESCRIPTION)
  // A hint is only the server's own word.
  const hints = server.settings["trust-hints"] === true ? remote.annotations : undefined
  const tool = standardTool(`mcp.${server.alias}.${remote.name}`, { description, parameters })
    .annotate(Tool.Readonly, hints?.readOnlyHint ?? false)
    .annotate(Tool.Idempotent, hints?.idempotentHint ?? false)
    .annotate(Tool.Destructive, hints?.readOnlyHint !== true && (hints?.destructiveHint ?? true))
    .annotate(Tool.OpenWorld, hints?.openWorldHint ?? true)
  return Plugin.tool(tool, (args) => call(server, remote, args))
}

/** By name, so that requests stay the same in whatever order the server lists them. */
const bindAll = Effect.fnUntraced(function* (server: Server, { malformed, tools }: Listing) {
  const { tools: wanted } = server.settings
  const isWanted = ({ name }: { readonly name: string }) => wanted?.includes(name) ?? true
  const skipped = malformed.filter(isWanted)
  const bound: Array<BoundTool<never>> = []
  for (const remote of tools.filter(isWanted).toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name))) {
    const made = Result.try(() => bind(server, remote))
    if (Result.isSuccess(made)) bound.push(made.success)
    else skipped.push({ name: remote.name, problem: errorJson(made.failure).message })
  }
  for (const name of wanted ?? []) {
    if (![...tools, ...malformed].some((tool) => tool.name === name))
      skipped.push({ name, problem: "the server has no tool of that name" })
  }
  for (const { name, problem } of skipped) {
    yield* Effect.logWarning(server.tell(`The tool "${name}" of MCP server "${server.alias}" is left out: ${problem}`))
  }
  return bound
})

const leftOut = (alias: string, why: string) =>
  Effect.logWarning(`The tools of MCP server "${alias}" are left out. ${why}`)

const reach = Effect.fnUntraced(function* (declared: Declared) {
  const { inProcess, settings } = declared
  const { filled, secrets } = yield* fillVariables(settings)
  const bearer = makeBearer(declared.alias, settings, filled)
  const connect =
    inProcess === undefined
      ? (yield* Effect.promise(() => import("./external.ts"))).connectExternal({
          ...filled,
          authorize: bearer.authorize
        })
      : (yield* Effect.promise(() => import("./inProcess.ts"))).connectInProcess(inProcess)
  const concealAll = flow(bearer.conceal, concealer(secrets))
  const server: Server = {
    ...declared,
    link: yield* makeLink(connect, timeoutsOf(settings)),
    conceal: flow(bearer.conceal, concealer(secrets.filter(({ length }) => length >= SHORTEST_SECRET))),
    tell: (problem) => clip(concealAll(problem).replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " "), LONGEST_PROBLEM)
  }
  return server
})

/**
 * Gives an Effect of a server's tools, which starts the server. The first list that arrives stands until the runtime
 * closes. Until one does, each use of the Effect tries again.
 */
export const openServer = Effect.fnUntraced(
  function* (declared: Declared) {
    const server = yield* reach(declared)
    let listed: Tools | undefined
    let hasFailed = false
    const discover = server.link.pipe(
      Effect.flatMap(({ list }) => within(timeoutsOf(server.settings).start, "start-timeout")(list)),
      Effect.scoped,
      Effect.flatMap((listing) => bindAll(server, listing)),
      Effect.map((tools) => void (listed = tools)),
      Effect.catch(({ message }) => {
        hasFailed = true
        return leftOut(server.alias, server.tell(message))
      })
    )
    const trying = yield* FiberHandle.make<void, never>()
    const attempt = Effect.andThen(
      FiberHandle.run(trying, discover, { onlyIfMissing: true }),
      FiberHandle.awaitEmpty(trying)
    )
    const tools = Effect.suspend(() =>
      listed !== undefined ? Effect.void : hasFailed ? Effect.timeoutOption(attempt, PATIENCE) : attempt
    ).pipe(Effect.map((): Tools => listed ?? []))
    return tools
  },
  (opening, { alias }) =>
    Effect.catch(opening, ({ message }) => Effect.as(leftOut(alias, message), Effect.succeed<Tools>([])))
)
