import type { Plugin } from "../plugin/index.ts"
import type { AgentRuntime, Environment } from "../stage/index.ts"
import type { TapeStore } from "../tape/index.ts"

/** The type of a built-in plugin. It needs nothing from the host but the services that every runtime has. */
export type BuiltIn = Pick<Plugin.Plugin<never, TapeStore | Environment | AgentRuntime>, keyof Plugin.Any>

/** Wrap every new built-in in this. Users may have taken its name or a tool's already, and then theirs is the one used. */
export const givingWay = (plugin: BuiltIn): BuiltIn => Object.assign(plugin, { "~givesWay": true })
