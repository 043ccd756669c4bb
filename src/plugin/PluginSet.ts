/** Plugins merged: checked for collisions and put in the one order, with none of their code run. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import { PluginError } from "../core/Errors.ts"
import { type AnyPlugin, type Contribution, theOrder } from "./Contribution.ts"
import type { Surface } from "./Surface.ts"
import * as surfaces from "./surfaces.ts"

export interface PluginSet {
  /** By name, in order of name. */
  readonly plugins: ReadonlyMap<string, AnyPlugin>
  /** In the one order. */
  readonly contributions: ReadonlyArray<Contribution>
  readonly surfaceOf: (contribution: Contribution) => Surface
}

/** One thing that is wrong, and whose it is. */
export interface Fault {
  readonly plugins: ReadonlyArray<string>
  readonly message: string
}

/** Fails with every fault at once. */
export const refuse = (faults: ReadonlyArray<Fault>): Effect.Effect<void, PluginError> => {
  const [first, second] = faults
  if (first === undefined) return Effect.void
  const list = faults.map(({ message }) => `\n- ${message}`).join("")
  const message = second === undefined ? first.message : `The plugins have ${faults.length} problems:${list}`
  return Effect.fail(new PluginError({ message, plugins: Arr.dedupe(faults.flatMap(({ plugins }) => plugins)).sort() }))
}

const sharing = <A>(items: ReadonlyArray<A>, keysOf: (item: A) => ReadonlyArray<string>) => {
  const groups = new Map<string, Array<A>>()
  for (const item of items) for (const key of keysOf(item)) groups.set(key, [...(groups.get(key) ?? []), item])
  return [...groups].flatMap(([key, group]) => (group.length > 1 ? [{ key, items: group }] : []))
}

/** The collisions among some contributions. */
export const collisions = (set: PluginSet, contributions: ReadonlyArray<Contribution>, where = ""): Array<Fault> =>
  sharing(contributions, (each) => set.surfaceOf(each).claims?.(each) ?? []).map(({ key, items }) => ({
    plugins: items.map(({ plugin }) => plugin),
    message: `${items.map(({ name, plugin }) => `"${name}" of plugin "${plugin}"`).join(" and ")} collide on ${key}${where}. Rename or remove one of them.`
  }))

const faultsOf = (set: PluginSet, known: ReadonlyMap<string, Surface>, { name: plugin, contributions }: AnyPlugin) => {
  const messages = contributions.flatMap(({ surface, name, priority }) => [
    ...(known.has(surface) ? [] : [`has "${name}" on the unknown surface "${surface}".`]),
    ...(typeof name === "string" && name !== "" ? [] : [`has a ${surface} with no name. The name comes first.`]),
    ...(Number.isInteger(priority) ? [] : [`gives "${name}" the priority ${priority}, which is not a whole number.`])
  ])
  const unclaimed = contributions.filter((each) => known.has(each.surface) && set.surfaceOf(each).claims === undefined)
  const twins = sharing(unclaimed, ({ surface, stage, name }) => [
    `${surface}${stage ? ` on ${stage}` : ""} named "${name}"`
  ])
  return [...messages, ...twins.map(({ key }) => `has more than one ${key}. Rename one.`)].map((message) => ({
    plugins: [plugin],
    message: `Plugin "${plugin}" ${message}`
  }))
}

/** Merges plugins. The same one given twice counts once, and the order that they are given in never matters. */
export const merge = Effect.fnUntraced(function* (given: ReadonlyArray<AnyPlugin>) {
  const plugins = [...new Set(given)].sort((a, b) => (a.name < b.name ? -1 : 1))
  const known = new Map(surfaces.all.map((surface) => [surface.name, surface]))
  const set: PluginSet = {
    plugins: new Map(plugins.map((plugin) => [plugin.name, plugin])),
    contributions: plugins.flatMap((plugin) => plugin.contributions).sort(theOrder),
    surfaceOf: ({ surface }) => known.get(surface)!
  }
  const global = set.contributions.filter((each) => known.has(each.surface) && !set.surfaceOf(each).claimsPerAgent)
  yield* refuse([
    ...sharing(plugins, ({ name }) => [name]).map(({ key }) => ({
      plugins: [key],
      message: `Two different plugins are named "${key}". Rename one, or use the same value in both places.`
    })),
    ...plugins.flatMap((plugin) => faultsOf(set, known, plugin)),
    ...collisions(set, global)
  ])
  return set
})
