import type { Plugin } from "../plugin/index.ts"

/** A finished plugin, which needs nothing from the host. */
export type BuiltIn = Pick<Plugin.Plugin, keyof Plugin.Any>
