import { createRequire } from "node:module"

const manifest: { readonly version: string; readonly engines: { readonly node: string } } = createRequire(
  import.meta.url
)("../../package.json")

/** The version of this release of Capstan. */
export const version = manifest.version

/** The versions of Node that this release supports. */
export const engines = manifest.engines
