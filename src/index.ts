/** What almost every program needs. Each subsystem's contracts are under its own subpath. */
export { Agent, Verdict } from "./agent/index.ts"
export * as Plugin from "./plugin/Plugin.ts"
export * as Capstan from "./runtime/Capstan.ts"
export type { Provided, Required } from "./runtime/open.ts"
export { Turn } from "./stage/Turn.ts"

// These export nothing. They let a user's compiler name an inferred type by a subpath that the user has not imported.
export type {} from "./agent/index.ts"
export type {} from "./channel/index.ts"
export type {} from "./core/index.ts"
export type {} from "./plugin/index.ts"
export type {} from "./stage/index.ts"
export type {} from "./tape/index.ts"
