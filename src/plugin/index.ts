/** Plugins, the surfaces that they contribute to, and the loader. */
export { onboard, pick } from "./acquire.ts"
export type { Contribution } from "./Contribution.ts"
export * as Plugin from "./Plugin.ts"
export type { PluginSet } from "./PluginSet.ts"
export { makeSurface, type Surface } from "./Surface.ts"
export * as Surfaces from "./surfaces.ts"
export type { BoundTool, Failure, Pack, Packing } from "./values.ts"
