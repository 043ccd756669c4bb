/** Model adapters. Each `layer` provides `Model`. */
export * as Anthropic from "./Anthropic.ts"
export * as Bridge from "./Bridge.ts"
export * as ChatCompletions from "./ChatCompletions.ts"
export * as Demo from "./Demo.ts"
export * as Fallback from "./Fallback.ts"
export * from "./presets/index.ts"
export type { ModelOptions, Provider, Vendor } from "./Provider.ts"
export * as Providers from "./Providers.ts"
