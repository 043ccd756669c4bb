/** What almost every program needs. Each subsystem's contracts are under its own subpath. */
export { Agent, Verdict } from "./agent/index.ts"
export * as Plugin from "./plugin/Plugin.ts"
export * as Capstan from "./runtime/Capstan.ts"
export { Turn } from "./stage/Turn.ts"
