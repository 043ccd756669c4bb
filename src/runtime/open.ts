/** Opens a runtime: merges and checks its plugins, builds them, and readies each agent. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import * as Agent from "../agent/Agent.ts"
import { ConfigurationError } from "../core/Errors.ts"
import type { AnyPlugin, Contribution } from "../plugin/Contribution.ts"
import { collisions, type Fault, merge, type PluginSet, refuse } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { AgentRuntime } from "../stage/AgentRuntime.ts"
import { keyOfStage, nameOfKey } from "../stage/define.ts"
import { Model } from "../stage/Model.ts"
import { captured, leave } from "../stage/Owner.ts"
import { Turn } from "../stage/Turn.ts"
import { acquireAll, inForce, on } from "./Acquired.ts"
import { makeRuntime, type Resident } from "./inbound.ts"
import { mount } from "./mount.ts"
import { buildServices, only, starting } from "./services.ts"
import { composeStages, stagesOf } from "./stages.ts"

type Services = Context.Context<never>

const isPlugin = (value: unknown): value is AnyPlugin => Predicate.hasProperty(value, "contributions")
const activatedBy = (agent: Agent.Any) =>
  new Set(agent.plugins?.map((plugin) => (Predicate.isString(plugin) ? plugin : plugin.name)))

/** What each open runtime exports, so that one opened inside it does not take those for the host's own. */
const exportsOf = new WeakMap<AgentRuntime["Service"], Services>()

const hostCollisions = (set: PluginSet, host: Services): Array<Fault> => {
  const outer = Context.getOrUndefined(host, AgentRuntime)
  const inherited = (outer && exportsOf.get(outer)) ?? Context.empty()
  const keyOf = ({ surface, name }: Contribution) =>
    surface === surfaces.stage.name ? keyOfStage(name) : surface === surfaces.service.name ? name : ""
  return set.contributions
    .filter(
      (each) =>
        host.mapUnsafe.has(keyOf(each)) && host.mapUnsafe.get(keyOf(each)) !== inherited.mapUnsafe.get(keyOf(each))
    )
    .map(({ plugin, surface, name }) => ({
      plugins: [plugin],
      message: `Plugin "${plugin}" and the host both provide the ${surface} "${name}". Remove one of them.`
    }))
}

const agentFaults = (set: PluginSet, agent: Agent.Any): Array<Fault> => {
  const activated = activatedBy(agent)
  const loaded = [...set.plugins.keys()].join(", ") || "none"
  const own = set.contributions.filter((each) => set.surfaceOf(each).claimsPerAgent).filter(inForce(set, activated))
  return [
    ...[...activated]
      .filter((name) => !set.plugins.has(name))
      .map((name) => ({
        plugins: [name],
        message: `Agent "${agent.name}" activates the plugin "${name}", which is not loaded. Loaded: ${loaded}.`
      })),
    ...collisions(set, own, ` for agent "${agent.name}"`)
  ]
}

const warnOfIdle = (idle: ReadonlyArray<Contribution>) =>
  Effect.forEach(new Set(idle.map(({ plugin }) => plugin)), (plugin) => {
    const lost = idle.filter((each) => each.plugin === plugin).map(({ surface, name }) => `${surface} "${name}"`)
    return Effect.logWarning(
      `No agent activates plugin "${plugin}", so these have no effect: ${lost.join(", ")}. Add it to an agent's plugins.`
    )
  })

export const open = Effect.fnUntraced(function* (given: ReadonlyArray<Agent.Any>, plugins: ReadonlyArray<AnyPlugin>) {
  const agents: ReadonlyArray<Agent.Any> =
    given.length > 0 ? [...new Set(given)] : [Agent.make({ name: "default", plugins })]
  const twin = agents.find((agent, index) => agents.findIndex(({ name }) => name === agent.name) < index)
  if (twin !== undefined)
    return yield* new ConfigurationError({ message: `Two agents are named "${twin.name}". Rename one.` })

  const set = yield* merge([...plugins, ...agents.flatMap((agent) => agent.plugins?.filter(isPlugin) ?? [])])
  const perTurnKeys = new Set([...set.plugins.values()].flatMap((plugin) => plugin.perTurnKeys))
  // Inside a turn, the stages around are that turn's, and not the host's.
  const around = leave(yield* captured)
  const isInTurn = around.mapUnsafe.has(Turn.key)
  const host = only(
    around,
    (key) => !perTurnKeys.has(key) && key !== Turn.key && !(isInTurn && nameOfKey(key) !== undefined)
  )
  yield* refuse([...hostCollisions(set, host), ...agents.flatMap((agent) => agentFaults(set, agent))])

  const isUsed = inForce(set, new Set(agents.flatMap((agent) => [...activatedBy(agent)])))
  const used = set.contributions.filter(isUsed)
  yield* warnOfIdle(set.contributions.filter((each) => !isUsed(each) && each.surface !== surfaces.layer.name))
  const needed = new Set(used.map(({ plugin }) => plugin))
  const { built, exported } = yield* buildServices(
    set,
    [...set.plugins.values()].filter(({ name }) => needed.has(name)),
    host
  )
  const shared = Context.merge(host, exported)
  const acquired = yield* acquireAll(set, used, built, shared)

  const ready = Effect.fnUntraced(function* (definition: Agent.Any) {
    const isActive = inForce(set, activatedBy(definition))
    const active = acquired.filter(({ contribution }) => isActive(contribution))
    const stages = yield* composeStages(stagesOf(acquired), active, built, host)
    const mounted = yield* mount(definition, active, stages, shared)
    const perTurn = [...new Set(active.map(({ owner }) => owner.plugin))].flatMap((plugin) =>
      set.plugins.get(plugin)!.perTurnKeys.map((key) => ({ key, plugin }))
    )
    return { definition, mounted, services: Context.add(stages, Model, mounted.model), perTurn } satisfies Resident
  })
  const runtime = makeRuntime(yield* Effect.forEach(agents, ready), acquired, host, exported)
  exportsOf.set(runtime, exported)

  const running = shared.pipe(Context.add(AgentRuntime, runtime), Context.add(Scope.Scope, yield* Effect.scope))
  for (const { contribution, owner, value } of on(surfaces.lifespan, acquired)) {
    yield* Effect.provideContext(starting(contribution, value), owner.enter(running))
  }
  return Context.add(exported, AgentRuntime, runtime)
})
