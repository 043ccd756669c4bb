/** Which contributions are in force for an agent. It is worked out from the manifests alone. */
import * as Predicate from "effect/Predicate"
import type * as Agent from "../agent/Agent.ts"
import { didYouMean } from "../core/nearest.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import { collisions, type Fault } from "../plugin/faults.ts"
import { inForce, type PluginSet } from "../plugin/PluginSet.ts"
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
