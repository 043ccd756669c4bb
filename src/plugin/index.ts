/** Plugins, the surfaces that they contribute to, and the loader. */
export { onboard, pick } from "./acquire.ts"
export type { Ask } from "./Ask.ts"
export type { ConfigKey, ConfigSchema, PluginConfig } from "./config.ts"
export type { AnyPlugin, Contribution } from "./Contribution.ts"
export { checkManifest, type CheckManifestOptions, type ManifestCheck } from "./load/checkManifest.ts"
export { isWithin } from "./load/disk.ts"
export { type LoadOptions, loadPlugins } from "./load/loadPlugins.ts"
export * as Trust from "./load/Trust.ts"
export * as Plugin from "./Plugin.ts"
export type { PluginSet } from "./PluginSet.ts"
export { makeSurface, type Surface, type SurfaceScope } from "./Surface.ts"
export * as Surfaces from "./publicSurfaces.ts"
export type {
  AcquireStore,
  BoundTool,
  ControlTool,
  Failure,
  InProcessServer,
  ModelProvider,
  Observer,
  Onboard,
  Pack,
  Packing,
  SandboxProvider,
  SessionPack,
  SlashCommand
} from "./values.ts"
export { Wiring } from "./Wiring.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Plugin as PluginBuilder } from "./Builder.ts"
