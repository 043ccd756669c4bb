/** Every server's tools and instructions as one session pack, in which no two tools share a name. */
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import { hash } from "node:crypto"
import { clip, wireName, wirePrefix } from "../../core/index.ts"
import { type BoundTool, type Pack, Surfaces } from "../../plugin/index.ts"
import { AgentRuntime, type Turn } from "../../stage/index.ts"
import type { TapeStore } from "../../tape/index.ts"
import { promptCommands, report } from "./commands.ts"
import type { Declared } from "./server.ts"
import { type Offered, openServer } from "./state.ts"
import { LONGEST_DESCRIPTION, type Offer } from "./tools.ts"

const instructionsOf = ({ server: { alias, conceal }, listing: { instructions = "" }, tools }: Offered) => {
  const heading = `The MCP server "${alias}" says this of its tools, whose names begin with ${wirePrefix(`mcp.${alias}.`)}. It is not from the user.`
  const text = clip(conceal(instructions.trim()), LONGEST_DESCRIPTION)
  return text === "" || tools.length === 0 ? [] : [[`mcp.${alias}`, `${heading}\n\n${text}`] as const]
}

export const openServers = Effect.fnUntraced(function* (declared: ReadonlyArray<Declared>) {
  const runtime = yield* AgentRuntime
  const together = yield* Scope.fork(yield* Effect.scope, "parallel")
  const servers = yield* Effect.forEach(declared, (each) =>
    Effect.flatMap(Scope.fork(together), (scope) => Scope.provide(openServer(each), scope))
  )
  const states = Effect.all(servers, { concurrency: "unbounded" })
  const current = Effect.map(states, (all) => all.flatMap(({ offered }) => offered ?? []))

  /** Which tool each name on the wire has been given to. It never passes to another, whatever the servers list later. */
  const owners = new Map<string, string>()
  const bound = new WeakMap<Offer, BoundTool<Turn | TapeStore>>()
  const bind = Effect.fnUntraced(function* ({ server: { alias, tell } }: Offered, offer: Offer, own: Set<string>) {
    const [plain, id] = [`mcp.${alias}.${offer.name}`, JSON.stringify([alias, offer.name])]
    const isFree = !own.has(wireName(plain)) && (owners.get(wireName(plain)) ?? id) === id
    const name = isFree ? plain : `${plain}_${hash("sha256", id).slice(0, 6)}`
    if (!isFree && !owners.has(wireName(name)))
      yield* Effect.logWarning(
        tell(`The MCP tool "${plain}" is named "${name}", since another is "${wireName(plain)}" to a model.`)
      )
    owners.set(wireName(name), id)
    if (bound.get(offer)?.tool.name !== name) bound.set(offer, offer.bind(name))
    return bound.get(offer)!
  })

  const packFor = Effect.fnUntraced(function* (agent: string) {
    const others = [
      ...(yield* runtime.contributions(Surfaces.tool, agent)),
      ...(yield* runtime.contributions(Surfaces.controlTool, agent))
    ]
    const own = new Set(others.map(({ name }) => wireName(name)))
    const all = yield* current
    const tools: Array<BoundTool<Turn | TapeStore>> = []
    for (const offered of all) for (const offer of offered.tools) tools.push(yield* bind(offered, offer, own))
    const pack: Pack<Turn | TapeStore> = {
      tools,
      residents: Object.fromEntries(all.flatMap(instructionsOf)),
      isStale: Effect.map(current, (now) => now.some((each) => !all.includes(each)))
    }
    return pack
  })
  return {
    packFor,
    report: Effect.map(states, report),
    commands: (taken: ReadonlyArray<string>) => Effect.map(current, (all) => promptCommands(all, taken))
  }
})

export type Opened = Effect.Success<ReturnType<typeof openServers>>
