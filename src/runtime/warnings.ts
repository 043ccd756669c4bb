/** Wiring that is allowed, and is probably a mistake. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Agent from "../agent/Agent.ts"
import { covers, type MountedAgent } from "../agent/MountedAgent.ts"
import type { TurnError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import { BUILT_IN, inForce, type PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import type { Link } from "../stage/middleware.ts"
import type { Owner } from "../stage/Owner.ts"
import { leave, type Services } from "../stage/pluginScope.ts"
import { type SaveStateInput, unsavedIn } from "../stage/state.ts"
import { Turn } from "../stage/Turn.ts"
import { hasBuiltStore } from "../tape/store/durableLayer.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { on } from "./Acquired.ts"
import { namesOf } from "./activation.ts"
import type { Ready } from "./Ready.ts"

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

export const HOW_TO_RESTORE =
  'Give Capstan.layer a "restore" that makes the service again, as in restore: (caller) => Layer.succeed(Service, ...), and pass a caller with each turn.'

const mayAsk = ({ guards, tools }: MountedAgent) =>
  Object.values(guards).some((each) => each.length > 0) ||
  [...tools.values()].some(({ value }) => value.isQuestion || value.tool.needsApproval)

/**
 * For a runtime with no `restore`. Its turns work until one is resumed, which may be days after a deploy. An agent that
 * never asks, and whose sessions end with the process, has no need of one.
 */
export const warnOfUnrestored = (agents: ReadonlyArray<Ready>, exported: Services, isStoreDefault: boolean) => {
  const messages = agents
    .filter(({ mounted }) => !isStoreDefault || mayAsk(mounted))
    .flatMap(({ perTurn }) => perTurn.filter(({ key }) => !exported.mapUnsafe.has(key)))
    .map(
      ({ key, plugin }) =>
        `Plugin "${plugin}" takes the service "${key}" from each turn's caller, so a turn will fail if it is queued, or resumed after an approval or a restart. ${HOW_TO_RESTORE}`
    )
  return Effect.forEach(new Set(messages), (message) => Effect.logWarning(message))
}

/** A right that matches no tool is probably misspelt, and then the tool that was meant is denied. */
const warnOfUnmatchedRights = ({ name, rights }: MountedAgent, tools: ReadonlyArray<string>) =>
  Effect.forEach(
    rights.flat().filter((right) => !tools.some((tool) => covers(right, tool))),
    (right) =>
      Effect.logWarning(`Agent "${name}" has the right "${right}", which matches no tool.${didYouMean(right, tools)}`)
  )

/**
 * Checks each agent's rights against the tools of all, since any may run below it. An agent with session packs is
 * checked in its first session, when their tools are known.
 */
export const checkingRights = (agents: ReadonlyArray<Ready>) => {
  const tools = agents.flatMap(({ mounted }) => [...mounted.tools.keys()])
  const packed = agents.filter(({ active }) => on(surfaces.sessionPack, active).length > 0)
  return Effect.forEach(agents, (ready): Effect.Effect<Ready> => {
    const { mounted, forSession } = ready
    const hasUnknownTools = mounted.children.length > 0 && packed.some((other) => other !== ready)
    if (mounted.rights.length === 0 || hasUnknownTools) return Effect.succeed(ready)
    if (!packed.includes(ready)) return Effect.as(warnOfUnmatchedRights(mounted, tools), ready)
    let isChecked = false
    const check = (agent: MountedAgent) =>
      isChecked ? Effect.void : ((isChecked = true), warnOfUnmatchedRights(mounted, [...tools, ...agent.tools.keys()]))
    return Effect.succeed({ ...ready, forSession: (id) => Effect.tap(forSession(id), check) })
  })
}

/** Whose Layer a stage has, at the start of a sentence. */
export const replacer = (owner: Owner | undefined) => (owner === undefined ? "The host" : `Plugin "${owner.plugin}"`)

/** Middleware for a replaced `SaveState`, where `LoadState` still reads durable state from the tape. It warns once. */
export const warningOfUnsaved = (
  owner: Owner | undefined
): Link<SaveStateInput, Effect.Effect<void, TurnError, Turn>> => {
  let hasWarned = false
  const check = Effect.fnUntraced(function* ({ state }: SaveStateInput) {
    if (hasWarned || (yield* Effect.orElseSucceed(unsavedIn(state, (yield* Turn).tape), () => ({}))) === undefined)
      return
    hasWarned = true
    const names = state["~durable"].used.map(({ name }) => `"${name}"`).join(", ")
    yield* Effect.logWarning(
      `${replacer(owner)} replaces SaveState, so the durable state ${names} is not saved. To keep the default as well, use SaveState.wrap or a saveState hook.`
    )
  })
  return { run: (input, next) => Effect.andThen(next(input), check(input)) }
}

/** The stores that runtimes made for themselves. A caller that has one of these has merged no store of its own. */
const defaultStores = new WeakSet<TapeStore["Service"]>()

/** For a runtime that was given no store. It gives a check of a turn's caller, which warns once if that has one. */
export const warningOfStoreBeside = Effect.fnUntraced(function* (own: TapeStore["Service"]) {
  defaultStores.add(own)
  const memoMap = yield* Effect.serviceOption(Layer.CurrentMemoMap)
  let hasWarned = false
  return (caller: Services) => {
    const theirs = Context.getOrUndefined(caller, TapeStore)
    const isBeside = (theirs !== undefined && !defaultStores.has(theirs)) || Option.exists(memoMap, hasBuiltStore)
    if (hasWarned || !isBeside) return Effect.void
    hasWarned = true
    return Effect.logWarning(
      "A TapeStore was built beside Capstan.layer and was not provided to it, so sessions are kept in memory and will be lost. Use Capstan.layer(options).pipe(Layer.provide(store)), with MemoryTapeStore.layer if you mean to keep them in memory."
    )
  }
})

/** Effect's and Capstan's own services are often built twice, and either copy serves. */
const LIBRARY_KEY = /^[~@]*effect(-capstan)?\//

/**
 * When the host and a turn's caller both have a service that no plugin declares, guards get one and handlers the other.
 * This gives a check of a turn's caller, which warns once for each such service.
 */
export const warningOfTwoServices = (set: PluginSet, host: Services) => {
  const declared = [...set["~from"].found.values()].flatMap(({ plugin }) => [
    ...plugin.requiredKeys,
    ...plugin.perTurnKeys
  ])
  const watched = new Map([...host.mapUnsafe].filter(([key]) => !LIBRARY_KEY.test(key) && !declared.includes(key)))
  return (caller: Services) => {
    if (watched.size === 0) return Effect.void
    const { mapUnsafe: theirs } = leave(caller)
    const twice = [...watched].filter(([key, service]) => (theirs.get(key) ?? service) !== service)
    for (const [key] of twice) watched.delete(key)
    return Effect.forEach(twice, ([key]) =>
      Effect.logWarning(
        `Capstan.layer and this turn's caller each have their own "${key}". Guards and hooks get the first, and tools' handlers get the second. Declare it on the plugin: .perTurn(Service) takes the caller's everywhere, and .requires(Service) takes the one of Capstan.layer.`
      )
    )
  }
}
