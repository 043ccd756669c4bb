/** What can be wrong with plugins, found with none of their code run. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { PluginError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { type AnyPlugin, type Contribution, idOf } from "./Contribution.ts"
import type { Surface } from "./Surface.ts"

/** One thing that is wrong, and whose it is. */
export interface Fault {
  readonly plugins: ReadonlyArray<string>
  readonly message: string
}

/** The origin of a plugin that a program holds as a value. */
export const IN_CODE = "in code"

/** The end of a sentence that mends a collision. Where only code is involved, there is no `config.toml` to edit. */
export const byDisabling = (losers: ReadonlyArray<Contribution>, origins: ReadonlyArray<string>) => {
  const where = origins.every((origin) => origin === IN_CODE) ? ", set this option of Capstan.layer" : ""
  return `${where}: disabled = ${JSON.stringify(losers.map(idOf))}`
}

/** Makes a fault of the end of a sentence about a plugin. */
export const blame =
  (name: string, origin: string) =>
  (problem: string): Fault => ({ plugins: [name], message: `Plugin "${name}" (${origin}) ${problem}` })

/** Fails with every fault at once. */
export const refuse = (faults: ReadonlyArray<Fault>): Effect.Effect<void, PluginError> => {
  const [first, second] = faults
  if (first === undefined) return Effect.void
  const list = faults.map(({ message }) => `\n- ${message}`).join("")
  const message = second === undefined ? first.message : `The plugins have ${faults.length} problems:${list}`
  return Effect.fail(new PluginError({ message, plugins: Arr.dedupe(faults.flatMap(({ plugins }) => plugins)).sort() }))
}

/** The keys that more than one item has, each with those items. */
export const sharing = <A>(items: ReadonlyArray<A>, keysOf: (item: A) => ReadonlyArray<string>) => {
  const groups = new Map<string, Array<A>>()
  for (const item of items) {
    for (const key of keysOf(item)) if (groups.get(key)?.push(item) === undefined) groups.set(key, [item])
  }
  return [...groups].flatMap(([key, group]) => (group.length > 1 ? [{ key, items: group }] : []))
}

/** What is needed to say whose a contribution is, and what it claims. */
interface Merged {
  readonly surfaceOf: (contribution: Contribution) => Surface
  readonly originOf: (plugin: string) => string
}

/** The collisions among some contributions. */
export const collisions = (set: Merged, contributions: ReadonlyArray<Contribution>, where = ""): Array<Fault> =>
  sharing(contributions, (each) => set.surfaceOf(each).claims?.(each) ?? []).map(({ key, items }) => {
    const sides = items.map(({ name, plugin }) => `"${name}" of plugin "${plugin}" (${set.originOf(plugin)})`)
    const fix = byDisabling(
      items.slice(1),
      items.map(({ plugin }) => set.originOf(plugin))
    )
    return {
      plugins: items.map(({ plugin }) => plugin),
      message: `${sides.join(" and ")} collide on ${key}${where}. To keep the first${fix}`
    }
  })

const optionProblems = ({ name, options }: Contribution, { options: fields = {} }: Surface) => {
  const known = ["name", "priority", "ref", "surface", ...Object.keys(fields)]
  const unknown = Object.keys(options).filter((key) => !Object.hasOwn(fields, key))
  const wrong = Object.entries(fields).flatMap(([key, schema]) =>
    Result.match(Schema.decodeUnknownResult(schema)(options[key]), {
      onSuccess: () => [],
      onFailure: ({ message }) => [`gives "${name}" a wrong "${key}": ${message.replace(/\s+/g, " ")}`]
    })
  )
  return [...unknown.map((key) => `gives "${name}" the unknown key "${key}".${didYouMean(key, known)}`), ...wrong]
}

const problemsOf = (contribution: Contribution, surfaces: ReadonlyMap<string, Surface>) => {
  const { name, priority } = contribution
  const surface = surfaces.get(contribution.surface)
  if (surface === undefined) {
    const nearest = didYouMean(String(contribution.surface), surfaces.keys())
    return [`has "${name}" on the unknown surface "${contribution.surface}".${nearest}`]
  }
  return [
    ...(typeof name === "string" && name !== ""
      ? []
      : [`has a contribution with no name on the surface "${surface.name}". The name comes first.`]),
    ...(Number.isInteger(priority) ? [] : [`gives "${name}" the priority ${priority}, which is not a whole number.`]),
    ...optionProblems(contribution, surface)
  ]
}

/** What is wrong with one plugin's declarations. */
export const faultsOf = (plugin: AnyPlugin, origin: string, surfaces: ReadonlyMap<string, Surface>): Array<Fault> => {
  const { name, contributions } = plugin
  const unclaimed = contributions.filter((each) => surfaces.get(each.surface)?.claims === undefined)
  const twins = sharing(unclaimed, (each) => [JSON.stringify([each.surface, each.name, each.options.stage])])
  return [
    ...(typeof name === "string" && name.trim() !== "" ? [] : ["has no name."]),
    ...contributions.flatMap((each) => problemsOf(each, surfaces)),
    ...twins.map(({ items: [each] }) => `has more than one ${each?.surface} named "${each?.name}". Rename one.`)
  ].map(blame(name, origin))
}
