/** What a runtime is made of, and which contributions are in force for each agent. No Layer is built for this. */
import * as Tool from "effect/ai/Tool"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Agent from "../agent/Agent.ts"
import { ConfigurationError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { configOf, valueOf } from "../plugin/acquire.ts"
import { OwnConfig } from "../plugin/config.ts"
import type { AnyPlugin, Contribution } from "../plugin/Contribution.ts"
import { collisions, type Fault, IN_CODE } from "../plugin/faults.ts"
import { assemble, inForce, isPluginSet, type PluginSet, type SetOptions } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"

export const namesOf = (agent: Agent.Any): Set<string> =>
  new Set(agent.plugins?.map((plugin) => (Predicate.isString(plugin) ? plugin : plugin.name)))

const isToolName = ({ surface, options }: Contribution) => surface === surfaces.tool.name && options.builtin === true

const namesTool = ({ surface }: Contribution) =>
  [surfaces.tool, surfaces.controlTool, surfaces.agent].some(({ name }) => name === surface)

/** An agent's contributions, in the one order, with each built-in tool that it names in place of the name. */
export const activationOf = (set: PluginSet, agent: Agent.Any) => {
  const activated = namesOf(agent)
  const own = new Set(set.contributions.filter(inForce(set, activated)))
  const tools = new Map(
    Object.entries(
      Arr.groupBy(
        set.on(surfaces.tool).filter((each) => !isToolName(each)),
        ({ name }) => name
      )
    )
  )
  const isTool = (name: string) =>
    agent.plugins?.some((each: unknown) => Tool.isUserDefined(each) && each.name === name)
  const faults: Array<Fault> = [...activated]
    .filter((name) => isTool(name) || !set.names.includes(name))
    .map((name) => ({
      plugins: [name],
      message: isTool(name)
        ? `Agent "${agent.name}" has the tool "${name}" among its plugins. Put the tool in a plugin, with Plugin.make(name).tool(tool, handler).`
        : `Agent "${agent.name}" activates the plugin "${name}", which is not loaded.${didYouMean(name, set.names)}`
    }))
  for (const { name, plugin } of [...own].filter(isToolName)) {
    const named = tools.get(name)
    const message = `Plugin "${plugin}" names the built-in tool "${name}", which no loaded plugin has.`
    if (named === undefined) faults.push({ plugins: [plugin], message: message + didYouMean(name, tools.keys()) })
    else for (const tool of named) own.add(tool)
  }
  const contributions = set.contributions.filter((each) => own.has(each) && !isToolName(each))
  const perAgent = contributions.filter((each) => set.surfaceOf(each).claimsPerAgent || namesTool(each))
  return { agent, contributions, faults: [...faults, ...collisions(set, perAgent, ` for agent "${agent.name}"`)] }
}

const DEFAULT = Symbol("default agent")

/** Whether a runtime made this agent because it was given none. A message must not speak of it as the user's own. */
export const isDefault = (agent: Agent.Any) => DEFAULT in agent

const isPlugin = (value: unknown): value is AnyPlugin => Predicate.hasProperty(value, "contributions")

const heldBy = (agents: Iterable<Agent.Any>) => [...agents].flatMap((agent) => agent.plugins?.filter(isPlugin) ?? [])

/**
 * `agents` are those that take an inbound. `children` has the value of each `agent` contribution that is in force.
 * The caller adds its own `faults` to these, so that one error lists them all.
 */
export const gather = Effect.fnUntraced(function* (
  given: ReadonlyArray<Agent.Any>,
  plugins: ReadonlyArray<AnyPlugin | PluginSet>,
  everyAgent: ReadonlyArray<AnyPlugin | string>,
  options: SetOptions
) {
  const found = (each: AnyPlugin | PluginSet) => (isPluginSet(each) ? each : { plugin: each, origin: IN_CODE })
  let { set, faults, clashes } = yield* assemble(
    [...plugins, ...everyAgent.filter(isPlugin), ...heldBy(given)].map(found),
    options
  )
  const byDefault = { name: "default", plugins: set.names, [DEFAULT]: true }
  const agents = given.length > 0 ? [...new Set(given)] : [Agent.make(byDefault)]
  const everyone = new Set<Agent.Any>(agents)
  const children = new Map<Contribution, Agent.Any>()

  // A child may bring the plugin that an agent before it names, so each round looks at them all.
  // No code of a plugin that is malformed is run.
  while (faults.length === 0) {
    const activated = new Set([...everyone, { name: "", plugins: everyAgent }].flatMap((agent) => [...namesOf(agent)]))
    const fresh = set.on(surfaces.agent).filter((each) => activated.has(each.plugin) && !children.has(each))
    if (fresh.length === 0) break
    for (const each of fresh) {
      const child = yield* Effect.provideService(
        valueOf(surfaces.agent, each),
        OwnConfig,
        yield* configOf(set, each.plugin)
      )
      children.set(each, child)
      everyone.add(child)
    }
    const loaded = new Set([...set["~from"].found.values()].map(({ plugin }) => plugin))
    const more = heldBy(everyone).filter((plugin) => !loaded.has(plugin))
    if (more.length > 0) ({ set, faults, clashes } = yield* assemble([set, ...more.map(found)]))
  }

  // Agents that hold different plugins as values may use one tool name. `activationOf` checks each agent alone.
  const held = new Set(heldBy(everyone).map(({ name }) => name))
  const isShared = (each: Contribution) =>
    !set.surfaceOf(each).claimsPerAgent &&
    !(namesTool(each) && each.surface !== surfaces.agent.name && held.has(each.plugin))
  const left = clashes.length === 0 ? [] : collisions(set, set.contributions.filter(isShared))
  const twin = [...everyone].find((agent, index, all) => all.findIndex(({ name }) => name === agent.name) < index)
  if (twin !== undefined && faults.length + left.length === 0)
    return yield* new ConfigurationError({ message: `Two agents are named "${twin.name}". Rename one.` })
  return { set, agents, everyone: [...everyone], children, faults: [...faults, ...left] }
})
