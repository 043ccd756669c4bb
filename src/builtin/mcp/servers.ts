/** Every server's tools, in one list in which no two share a name. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { type NotFound, wireName } from "../../core/index.ts"
import { type BoundTool, Surfaces } from "../../plugin/index.ts"
import { AgentRuntime } from "../../stage/index.ts"
import { type Declared, openServer } from "./server.ts"

/** Gives the tools that a new session of that agent gets. */
export type ToolsFor = (agent: string) => Effect.Effect<ReadonlyArray<BoundTool<never>>, NotFound>

export const openServers = Effect.fnUntraced(function* (declared: ReadonlyArray<Declared>) {
  const runtime = yield* AgentRuntime
  const together = yield* Scope.fork(yield* Effect.scope, "parallel")
  const servers = yield* Effect.forEach(declared, (each) =>
    Effect.flatMap(Scope.fork(together), (scope) => Scope.provide(openServer(each), scope))
  )
  const toolsFor: ToolsFor = Effect.fnUntraced(function* (agent) {
    const own = [
      ...(yield* runtime.contributions(Surfaces.tool, agent)),
      ...(yield* runtime.contributions(Surfaces.controlTool, agent))
    ]
    const taken = new Set(own.map(({ name }) => wireName(name)))
    const tools: Array<BoundTool<never>> = []
    for (const each of (yield* Effect.all(servers, { concurrency: "unbounded" })).flat()) {
      const name = wireName(each.tool.name)
      if (taken.has(name)) yield* Effect.logWarning(`An MCP tool is left out, because another is named "${name}" too.`)
      else tools.push(each)
      taken.add(name)
    }
    return tools
  })
  return toolsFor
})
