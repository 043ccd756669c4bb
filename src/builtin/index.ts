/** The built-in plugins. An agent gets none of them unasked. */
import { fs, type FsOptions } from "./fs/plugin.ts"

export { fs, type FsOptions }

/** The list that the CLI's agent starts from. Options are given by plugin name. */
export const defaultPlugins = (options: { readonly fs: FsOptions }) => [fs(options.fs)]
