/** Which contributions are in force for an agent. It is worked out from the manifests alone. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Agent from "../agent/Agent.ts"
import { didYouMean } from "../core/nearest.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import { collisions, type Fault } from "../plugin/faults.ts"
import { BUILT_IN, inForce, type PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"

export const namesOf = (agent: Agent.Any): Set<string> =>
  new Set(agent.plugins?.map((plugin) => (Predicate.isString(plugin) ? plugin : plugin.name)))

const isToolName = ({ surface, options }: Contribution) => surface === surfaces.tool.name && options.builtin === true

/** An agent's contributions, in the one order, with each built-in tool that it names in place of the name. */
export const activationOf = (set: PluginSet, agent: Agent.Any) => {
  const activated = namesOf(agent)
  const own = new Set(set.contributions.filter(inForce(set, activated)))
  const tools = new Map(set.on(surfaces.tool).flatMap((each) => (isToolName(each) ? [] : [[each.name, each]])))
  const faults: Array<Fault> = [...activated]
    .filter((name) => !set.names.includes(name))
    .map((name) => ({
      plugins: [name],
      message: `Agent "${agent.name}" activates the plugin "${name}", which is not loaded.${didYouMean(name, set.names)}`
    }))
  for (const { name, plugin } of [...own].filter(isToolName)) {
    const tool = tools.get(name)
    const message = `Plugin "${plugin}" names the built-in tool "${name}", which no loaded plugin has.`
    if (tool === undefined) faults.push({ plugins: [plugin], message: message + didYouMean(name, tools.keys()) })
    else own.add(tool)
  }
  const contributions = set.contributions.filter((each) => own.has(each) && !isToolName(each))
  const perAgent = contributions.filter((each) => set.surfaceOf(each).claimsPerAgent)
  return { agent, contributions, faults: [...faults, ...collisions(set, perAgent, ` for agent "${agent.name}"`)] }
}

/** Built-ins are there to be chosen from, and a private Layer or a config does nothing alone. */
export const warnOfIdle = (set: PluginSet, agents: ReadonlyArray<Agent.Any>, used: ReadonlySet<Contribution>) => {
  const activated = new Set(agents.flatMap((agent) => [...namesOf(agent)]))
  const idle = set.contributions
    .filter(inForce(set, new Set(set.names)))
    .filter((each) => !used.has(each) && !activated.has(each.plugin) && set.originOf(each.plugin) !== BUILT_IN)
    .filter(({ surface }) => surface !== surfaces.layer.name && surface !== surfaces.config.name)
  const lost = new Map<string, Array<string>>()
  for (const { plugin, surface, name } of idle) lost.set(plugin, [...(lost.get(plugin) ?? []), `${surface} "${name}"`])
  return Effect.forEach(lost, ([plugin, names]) =>
    Effect.logWarning(
      `No agent activates plugin "${plugin}", so these have no effect: ${names.join(", ")}. Add it to an agent's plugins.`
    )
  )
}

/** The surfaces that reach an agent only through a built-in, and that built-in. */
const READERS = new Map([
  [surfaces.skills.name, "skills"],
  [surfaces.mcpServer.name, "mcp"]
])

/** Such a contribution is in force once it is loaded, so it is never idle, and may still reach nobody. */
export const warnOfUnread = (set: PluginSet, used: ReadonlySet<Contribution>) => {
  const working = new Set([...used].flatMap((each) => (each.surface === surfaces.sessionPack.name ? each.plugin : [])))
  const unread = [...READERS].flatMap(([surface, reader]) =>
    (working.has(reader) ? [] : set.on(surface)).map(
      ({ name, plugin }) =>
        `No agent activates the built-in "${reader}", which gives agents the ${surface} "${name}" of plugin "${plugin}". Add it to an agent's plugins.`
    )
  )
  return Effect.forEach(unread, (message) => Effect.logWarning(message))
}

/** Settings for a plugin that is not loaded may be meant for another workspace, or may be misspelt. */
export const warnOfStrays = (set: PluginSet) => {
  const { config = {}, disabled = [] } = set["~from"].options
  const isLoaded = (id: string) => set.names.some((name) => id.startsWith(`${name}/`))
  const strays = [
    ...Object.keys(config)
      .filter((name) => !set.names.includes(name))
      .map((name) => `There is config for the plugin "${name}", which is not loaded.${didYouMean(name, set.names)}`),
    ...disabled.filter((id) => !isLoaded(id)).map((id) => `"${id}" is disabled, and its plugin is not loaded.`)
  ]
  return Effect.forEach(strays, (message) => Effect.logWarning(message))
}
