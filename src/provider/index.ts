/** Model adapters. Each `layer` provides `Model`. */
export * as Anthropic from "./Anthropic.ts"
export * as Bridge from "./Bridge.ts"
export * as ChatCompletions from "./ChatCompletions.ts"
export * as Demo from "./Demo.ts"
export * as Fallback from "./Fallback.ts"
export * from "./presets/index.ts"
export type { ApiKey, ProviderOptions, Provider, Vendor } from "./Provider.ts"
export * as Providers from "./Providers.ts"
export * as Responses from "./Responses.ts"
export { concealer } from "./wire/secrets.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Options as ChatCompletionsOptions } from "./ChatCompletions.ts"
export type { Detected } from "./Providers.ts"
