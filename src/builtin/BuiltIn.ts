import type { Plugin } from "../plugin/index.ts"
import type { TapeStore } from "../tape/index.ts"

/** A finished plugin, which needs nothing from the host: every runtime has a store. */
export type BuiltIn = Pick<Plugin.Plugin<never, TapeStore>, keyof Plugin.Any>
