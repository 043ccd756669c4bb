/** Plugins, and the surfaces that they contribute to. */
export * as Plugin from "./Plugin.ts"
export type { Failure } from "./surfaces.ts"
