/** From a contribution to its value. This is where a plugin's code first runs. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { answer } from "../core/Answer.ts"
import { describe, PluginError } from "../core/Errors.ts"
import { didYouMean } from "../core/text/nearest.ts"
import { adviceOn } from "../stage/Owner.ts"
import { type Ask, unattended } from "./Ask.ts"
import { type Configs, overlayConfigs, OwnConfig } from "./config.ts"
import type { Contribution } from "./Contribution.ts"
import type { PluginSet } from "./PluginSet.ts"
import type { Surface } from "./Surface.ts"
import * as surfaces from "./surfaces.ts"

/** Makes any failure of a contribution's start a `PluginError` that names it. */
export const starting = <A, R>({ plugin, surface, name }: Contribution, work: Effect.Effect<A, unknown, R>) =>
  Effect.catchCause(work, (cause) => {
    const error = Cause.squash(cause)
    if (error instanceof PluginError) return Effect.fail(error)
    const message = `Plugin "${plugin}" could not start its ${surface} "${name}": ${describe(error)}${adviceOn(cause)}`
    return Effect.fail(new PluginError({ plugins: [plugin], message, cause: error }))
  })

/** A contribution's value, once its surface has accepted it. */
export const valueOf = <A>(
  surface: Surface<A>,
  contribution: Contribution
): Effect.Effect<A, PluginError, Scope.Scope> => {
  const accept = (given: unknown): Effect.Effect<A, unknown> => {
    const value = surface.adopt?.(given, contribution) ?? given
    if (surface.is(value)) return Effect.succeed(value)
    if (!Effect.isEffect(value)) return Effect.fail(`it must be ${surface.expects}.`)
    return Effect.flatMap(
      answer(() => value),
      accept
    )
  }
  return starting(contribution, Effect.flatMap(contribution.acquire, accept))
}

const suppliedTo = (set: PluginSet, plugin: string) => {
  const { config = {} } = set["~from"].options
  return Object.hasOwn(config, plugin) ? config[plugin] : undefined
}

/** A plugin's config: the host's, over its defaults, decoded. With no Schema, the host's as it is. */
export const configOf = Effect.fnUntraced(function* (
  set: PluginSet,
  plugin: string,
  supplied = suppliedTo(set, plugin)
) {
  const declared = set["~from"].found
    .get(plugin)
    ?.plugin.contributions.find(({ surface }) => surface === surfaces.config.name)
  if (declared === undefined) return supplied
  const { schema, defaults } = yield* valueOf(surfaces.config, declared)
  const decode = Schema.decodeUnknownEffect(Schema.toCodecJson(schema), { errors: "all", onExcessProperty: "error" })
  const given = [...Object.entries(defaults ?? {}), ...Object.entries(supplied ?? {})].filter(
    ([, value]) => value !== undefined
  )
  // A secret may be given `Redacted`, and is decoded from its value as one from a file is.
  const plain = given.map(([key, value]) => [key, Redacted.isRedacted(value) ? Redacted.value(value) : value])
  return yield* Effect.mapError(decode(Object.fromEntries(plain)), ({ message }) => {
    const problems = message.replaceAll(/\n\s+/g, " ").replaceAll("\n", "; ")
    return new PluginError({ plugins: [plugin], message: `The config of plugin "${plugin}" is wrong: ${problems}` })
  })
})

/**
 * Acquires one named contribution from a set of plugins, such as a `provider`. The contribution gets its plugin's
 * config, and none of the plugin's Layers is built.
 */
export const pick = Effect.fnUntraced(function* <A>(
  set: PluginSet,
  surface: Surface<A>,
  name: string
): Effect.fn.Return<A, PluginError, Scope.Scope> {
  const listed = set.on(surface)
  const found = listed.find((each) => each.name === name)
  if (found === undefined) {
    const nearest = didYouMean(
      name,
      listed.map((each) => each.name)
    )
    return yield* new PluginError({ plugins: [], message: `No plugin has the ${surface.name} "${name}".${nearest}` })
  }
  return yield* Effect.provideService(valueOf(surface, found), OwnConfig, yield* configOf(set, found.plugin))
})

/**
 * Runs each plugin's `onboardConfig`, and returns the checked config of those plugins. If `ask` lacks a kind of
 * question, such questions get their defaults.
 */
export const onboard = Effect.fnUntraced(function* (
  set: PluginSet,
  ask: Partial<Ask> = {}
): Effect.fn.Return<Configs, PluginError, Scope.Scope> {
  let gathered: Configs = {}
  for (const contribution of set.on(surfaces.onboardConfig)) {
    const { plugin } = contribution
    gathered = overlayConfigs({ [plugin]: suppliedTo(set, plugin) ?? {} }, gathered)
    const gather = yield* valueOf(surfaces.onboardConfig, contribution)
    const keys = yield* Effect.catchCause(
      answer(() => gather(gathered[plugin] ?? {}, { ...unattended, ...ask })),
      // A person who leaves is no fault of the plugin's.
      (cause) => (Cause.hasInterruptsOnly(cause) ? Effect.interrupt : starting(contribution, Effect.failCause(cause)))
    )
    gathered = overlayConfigs(gathered, { [plugin]: keys ?? {} })
  }
  for (const [plugin, config] of Object.entries(gathered)) yield* configOf(set, plugin, config)
  return gathered
}, Effect.scoped)
