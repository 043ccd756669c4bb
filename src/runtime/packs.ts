/** Session packs: the tools and resident content that an agent has in one session. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as RcMap from "effect/RcMap"
import * as Scope from "effect/Scope"
import { defaultBudget } from "../agent/budget/Budget.ts"
import { tooLate } from "../agent/budget/inTime.ts"
import type { MountedAgent } from "../agent/MountedAgent.ts"
import { mountTool } from "../agent/tools/MountedTool.ts"
import { answer } from "../core/Answer.ts"
import { ConfigurationError, type TurnError } from "../core/Errors.ts"
import { wireName } from "../core/text/wireName.ts"
import * as surfaces from "../plugin/surfaces.ts"
import type { SessionPack } from "../plugin/values.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { isAnswer } from "../stage/Hook.ts"
import { callOrFail, label, type Owner } from "../stage/Owner.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import type { Acquired } from "./Acquired.ts"

/** How long a session's packs stay open after its last turn. */
const IDLE = "5 minutes"

/** Gives the agent as it is in a session, for as long as the scope is open. */
export type ForSession = (id: TapeId) => Effect.Effect<MountedAgent, TurnError, Scope.Scope>

const clash = (what: string, first: Owner, second: Owner) =>
  new ConfigurationError({
    message: `The session pack "${label(second)}" gives ${what}, which "${label(first)}" has. Rename one of them.`
  })

const withPacks = Effect.fnUntraced(function* (
  agent: MountedAgent,
  packs: ReadonlyArray<Acquired<SessionPack>>,
  id: TapeId
) {
  const tools = new Map(agent.tools)
  const residents = new Map(agent.residents)
  const owners = new Map([...tools].map(([name, { owner }]) => [wireName(name), owner]))
  const checks: Array<Effect.Effect<boolean, TurnError>> = []
  for (const { owner, value: factory, config } of packs) {
    const made = answer(() => factory({ agent: agent.name, config, namespace: id.namespace, session: id.session }))
    const pack = yield* callOrFail(surfaces.sessionPack.name, owner, () =>
      Effect.map(made, (given) => {
        const { tools = [], residents = {}, isStale } = isAnswer(given) ? given : {}
        if (!tools.every(surfaces.tool.is)) throw new TypeError(`each of its tools must be ${surfaces.tool.expects}`)
        if (isStale !== undefined) checks.push(callOrFail(surfaces.sessionPack.name, owner, () => isStale))
        return { tools: tools.map(({ tool, handler }) => mountTool(tool, handler)), residents }
      })
    ).pipe(Effect.timeoutOrElse({ duration: agent.budget.time ?? defaultBudget.time, orElse: () => tooLate(owner) }))
    for (const value of pack.tools) {
      const { name } = value.spec
      const taken = owners.get(wireName(name))
      if (taken !== undefined) return yield* clash(`the tool "${name}"`, taken, owner)
      owners.set(wireName(name), owner)
      tools.set(name, { owner, value })
    }
    for (const [kind, content] of Object.entries(pack.residents)) {
      const taken = residents.get(kind)
      if (taken !== undefined) return yield* clash(`the content kind "${kind}"`, taken.owner, owner)
      residents.set(kind, { owner, value: () => content })
    }
  }
  const specs = Object.freeze([...tools.values()].map(({ value }) => value.spec))
  const isStale = Effect.map(Effect.all(checks), (answers) => answers.includes(true))
  return { agent: { ...agent, tools, residents, specs }, isStale, isUsed: false }
})

/** A pack outlives the turn that opens it, so it is made among the runtime's services, and none of that caller's. */
export const makeForSession = Effect.fnUntraced(function* (
  agent: MountedAgent,
  packs: ReadonlyArray<Acquired<SessionPack>>,
  shared: Context.Context<never>
): Effect.fn.Return<ForSession, never, Scope.Scope> {
  if (packs.length === 0) return () => Effect.succeed(agent)
  // The runtime is made after its agents are ready, so it is known from the first turn on.
  let services = shared
  const open = yield* RcMap.make({
    idleTimeToLive: IDLE,
    lookup: (id: TapeId) =>
      Effect.flatMap(Effect.scope, (scope) =>
        Effect.setContext(withPacks(agent, packs, id), Context.add(services, Scope.Scope, scope))
      )
  })
  const forSession = Effect.fnUntraced(function* (id: TapeId) {
    let made = yield* RcMap.get(open, id)
    if (made.isUsed && (yield* Effect.setContext(made.isStale, services)))
      made = yield* Effect.andThen(RcMap.invalidate(open, id), RcMap.get(open, id))
    made.isUsed = true
    return made.agent
  })
  return (id) =>
    Effect.contextWith((turn: Context.Context<never>) => {
      if (services === shared) services = Context.merge(shared, Context.pick(AgentRuntime)(turn))
      return Effect.onError(forSession(id), () => RcMap.invalidate(open, id))
    })
})
