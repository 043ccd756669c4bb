/** Plugins merged: checked for collisions and put in the one order, with none of their code run. */
import * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as SemVer from "effect/SemVer"
import * as SemVerRange from "effect/SemVerRange"
import type { PluginError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { version } from "../core/version.ts"
import { type Configs, overlayConfigs } from "./config.ts"
import { type AnyPlugin, type Contribution, idOf, theOrder } from "./Contribution.ts"
import { collisions, type Fault, faultsOf, IN_CODE, refuse, sharing } from "./faults.ts"
import { scopeOf, type Surface } from "./Surface.ts"
import * as builtInSurfaces from "./surfaces.ts"

/** What the host says about its plugins. */
export interface SetOptions {
  /** Each plugin's config, by the plugin's name. */
  readonly config?: Configs | undefined
  /** Contributions to leave out, each as `plugin/surface/name`. */
  readonly disabled?: ReadonlyArray<string> | undefined
  /** The host's own surfaces. */
  readonly surfaces?: ReadonlyArray<Surface> | undefined
  /** With `true`, a plugin whose `requires-capstan` is not met is refused. The default is a warning. */
  readonly strict?: boolean | undefined
}

/** A plugin, and where it came from. */
export interface Found {
  readonly plugin: AnyPlugin
  /** A path, `BUILT_IN` or `IN_CODE`. */
  readonly origin: string
}

export const BUILT_IN = "built-in"

/** A set of loaded plugins, as `loadPlugins` returns it. Reading it runs none of their code. */
export interface PluginSet {
  /** The plugins' names, in order. */
  readonly names: ReadonlyArray<string>
  /** Every contribution that is not disabled, in the order that they run. */
  readonly contributions: ReadonlyArray<Contribution>
  /** Returns the contributions on one surface. */
  readonly on: (surface: string | Surface) => ReadonlyArray<Contribution>
  /** The guards and observers, which no agent escapes. */
  readonly processHooks: ReadonlyArray<Contribution>
  /** The contributions that the host has disabled. */
  readonly disabled: ReadonlyArray<Contribution>
  /** Returns where a plugin came from: a path, `"built-in"` or `"in code"`. */
  readonly originOf: (plugin: string) => string
  /** @internal */
  readonly surfaceOf: (contribution: Contribution) => Surface
  /** What it was merged from, so that it can be merged again. */
  readonly "~from": { readonly found: ReadonlyMap<string, Found>; readonly options: SetOptions }
}

export const isPluginSet = (value: unknown): value is PluginSet => Predicate.hasProperty(value, "~from")

const unmet = ({ plugin: { name, requiresCapstan: wanted }, origin }: Found, strict: boolean) => {
  if (wanted === undefined) return []
  const range = SemVerRange.parse(wanted)
  if (Result.isSuccess(range) && SemVerRange.matches(range.success, SemVer.parseUnsafe(version))) return []
  const problem = Result.isSuccess(range)
    ? `requires Capstan ${wanted}, and this is ${version}.`
    : `requires Capstan "${wanted}", which is not a range of versions such as ">=0.1".`
  const isFault = strict || Result.isFailure(range)
  return [{ plugins: [name], message: `Plugin "${name}" (${origin}) ${problem}`, isFault }]
}

/** A misspelt id would leave the contribution in force. One of a plugin that is not loaded may be meant for elsewhere. */
const misspelt = (disabled: ReadonlySet<string>, found: ReadonlyArray<Found>): Array<Fault> =>
  [...disabled].flatMap((id) => {
    const named = found.map(({ plugin }) => plugin).filter(({ name }) => id.startsWith(`${name}/`) || id === name)
    const ids = named.flatMap(({ contributions }) => contributions.map(idOf))
    if (named.length === 0 || ids.includes(id)) return []
    const message = `There is no contribution "${id}" to disable.${didYouMean(id, ids)}`
    return [{ plugins: named.map(({ name }) => name), message }]
  })

const combine = (all: ReadonlyArray<SetOptions>) => ({
  config: overlayConfigs(...all.map(({ config }) => config)),
  disabled: all.flatMap(({ disabled }) => disabled ?? []),
  surfaces: [...new Set(all.flatMap(({ surfaces }) => surfaces ?? []))],
  strict: all.some(({ strict }) => strict)
})

/** Each load makes a manifest's plugin afresh, so one from disk is known by where it is. */
const sameness = ({ plugin, origin }: Found) =>
  origin === BUILT_IN || origin === IN_CODE ? plugin : JSON.stringify([plugin.name, origin])

const byName = Order.combine(
  Order.mapInput(Order.String, ({ plugin }: Found) => plugin.name),
  Order.mapInput(Order.String, ({ origin }: Found) => origin)
)

/** A built-in that is newer than users' plugins. It never collides with one. */
const givesWay = ({ plugin }: Found) => Predicate.hasProperty(plugin, "~givesWay")

const isDisplaced = (one: Found, all: ReadonlyArray<Found>) =>
  givesWay(one) && all.some((other) => !givesWay(other) && other.plugin.name === one.plugin.name)

/** All that a built-in which gives way contributes, bar its config, if another plugin claims any of that. */
const outclaimed = (found: ReadonlyArray<Found>, claimsOf: (each: Contribution) => ReadonlyArray<string>) => {
  const taken = new Set(found.flatMap((each) => (givesWay(each) ? [] : each.plugin.contributions.flatMap(claimsOf))))
  return found
    .filter((each) => givesWay(each) && each.plugin.contributions.flatMap(claimsOf).some((claim) => taken.has(claim)))
    .flatMap(({ plugin }) => plugin.contributions.filter(({ surface }) => surface !== builtInSurfaces.config.name))
}

/**
 * Merges plugins and sets of them, and gives what is wrong with the result. The same plugin given twice counts once,
 * and the order that they are given in never matters.
 */
export const assemble = Effect.fnUntraced(function* (given: ReadonlyArray<Found | PluginSet>, own: SetOptions = {}) {
  const sets = given.filter(isPluginSet).map((set) => set["~from"])
  const options = combine([...sets.map((set) => set.options), own])
  const earlier = new Set(sets.flatMap((set) => [...set.found.values()]))
  const fresh = given.filter((each): each is Found => !isPluginSet(each))
  const distinct = new Map([...fresh, ...earlier].map((each) => [each.plugin, each]))
  const found = [...new Map([...distinct.values()].map((each) => [sameness(each), each])).values()]
    .filter((each, _, all) => !isDisplaced(each, all))
    .sort(byName)
  const named = new Map(found.map((each) => [each.plugin.name, each]))

  const allSurfaces = [...builtInSurfaces.all, ...options.surfaces]
  const surfaces = new Map(allSurfaces.map((surface) => [surface.name, surface]))
  const off = new Set(options.disabled)
  const claimsOf = (each: Contribution) =>
    off.has(idOf(each)) ? [] : (surfaces.get(each.surface)?.claims?.(each) ?? [])
  if (found.some(givesWay)) for (const each of outclaimed(found, claimsOf)) off.add(idOf(each))
  const all = [...named.values()].flatMap(({ plugin }) => plugin.contributions).sort(theOrder)
  // A single slash command may give way too.
  for (const one of all.filter((each) => each.surface === builtInSurfaces.slashCommand.name && each.options.givesWay))
    if (all.some((other) => other !== one && claimsOf(other).includes(claimsOf(one)[0]!))) off.add(idOf(one))
  const contributions = all.filter((each) => surfaces.has(each.surface) && !off.has(idOf(each)))
  const surfaceOf = ({ surface }: Contribution) => surfaces.get(surface)!
  const set: PluginSet = {
    names: [...named.keys()],
    contributions,
    on: (surface) =>
      contributions.filter((each) => each.surface === (Predicate.isString(surface) ? surface : surface.name)),
    processHooks: contributions.filter((each) => scopeOf(surfaceOf(each), each) === "process"),
    disabled: all.filter((each) => off.has(idOf(each))),
    originOf: (plugin) => named.get(plugin)?.origin ?? IN_CODE,
    surfaceOf,
    "~from": { found: named, options }
  }

  const versions = found
    .filter((each) => options.strict || !earlier.has(each))
    .flatMap((each) => unmet(each, options.strict))
  for (const { isFault, message } of versions) if (!isFault) yield* Effect.logWarning(message)
  const faults = [
    ...sharing(allSurfaces, ({ name }) => [name]).map(({ key }) => ({
      plugins: [],
      message: `Two surfaces are named "${key}". Rename the host's.`
    })),
    ...sharing(found, ({ plugin }) => [plugin.name]).map(({ key, items }) => ({
      plugins: [key],
      message: `${items.length} different plugins are named "${key}" (${[...new Set(items.map(({ origin }) => origin))].join(" and ")}). Rename or remove all but one.`
    })),
    ...versions.filter(({ isFault }) => isFault),
    ...found.flatMap(({ plugin, origin }) => faultsOf(plugin, origin, surfaces)),
    ...misspelt(off, found)
  ]
  const clashes = collisions(
    set,
    contributions.filter((each) => !surfaceOf(each).claimsPerAgent)
  )
  return { set, faults, clashes }
})

/** `assemble`, where no agent is known yet. `earlier` are faults found on the way here, so one error lists everything. */
export const merge = Effect.fnUntraced(function* (
  given: ReadonlyArray<Found | PluginSet>,
  own: SetOptions = {},
  earlier: ReadonlyArray<Fault> = []
): Effect.fn.Return<PluginSet, PluginError> {
  const { set, faults, clashes } = yield* assemble(given, own)
  // Two plugins may replace one stage for different agents, so that alone is no reason to refuse.
  const perAgent = clashes.length > 0 ? set.contributions.filter((each) => set.surfaceOf(each).claimsPerAgent) : []
  yield* refuse([...earlier, ...faults, ...clashes, ...collisions(set, perAgent, ", for any agent that has both")])
  return set
})

/** Whether a contribution is in force, given which plugins are activated. A listing never is: the host picks it. */
export const inForce = (set: PluginSet, activated: ReadonlySet<string>) => (contribution: Contribution) => {
  const scope = scopeOf(set.surfaceOf(contribution), contribution)
  return scope === "process" || scope === "host" || (scope !== "listing" && activated.has(contribution.plugin))
}
