/** A plugin's own config: declared as a Schema, supplied by the host, and read as a private service. */
import * as Context from "effect/Context"
import type * as Schema from "effect/Schema"

/** Stands for a plugin's config in the types of its services. */
export interface PluginConfig<in out A> {
  readonly "~config": (config: A) => A
}

/** A Schema for a plugin's config. It decodes an object. */
export type ConfigSchema<A> = Schema.Codec<A, unknown>

/** The service key of a plugin's config, made by `Plugin.config`. Yield it in the plugin's code to read the config. */
export interface ConfigKey<A> extends Context.Service<PluginConfig<A>, A> {
  readonly schema: ConfigSchema<A>
}

/** Every plugin's config is under this one key, privately, so no plugin has a name for another's. */
export const OwnConfig = Context.Service<never, unknown>("effect-capstan/PluginConfig")

/** Makes the key through which a plugin reads its config. Give the key to the builder's `config` method too. */
export const config = <A>(schema: ConfigSchema<A>): ConfigKey<A> =>
  Object.assign(Context.Service<PluginConfig<A>, A>(OwnConfig.key), { schema })

/** Config for each plugin, by the plugin's name. */
export type Configs = Readonly<Record<string, Readonly<Record<string, unknown>>>>

/** Lays each set of configs over those before it, key by key. */
export const overlayConfigs = (...layers: ReadonlyArray<Configs | undefined>): Configs => {
  const merged = new Map<string, Configs[string]>()
  for (const [plugin, keys] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    merged.set(plugin, {
      ...merged.get(plugin),
      ...Object.fromEntries(Object.entries(keys).filter(([, value]) => value !== undefined))
    })
  }
  return Object.fromEntries(merged)
}
