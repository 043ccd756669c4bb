/** The built-in plugins. An agent gets none of them unasked. */
import type { BuiltIn } from "./BuiltIn.ts"
import { fs } from "./fs/plugin.ts"

export { type BuiltIn, fs }

/** Every built-in, for `loadPlugins` to take as its `builtins`. */
export const all: ReadonlyArray<BuiltIn> = [fs]

/** Those that the CLI's agent activates. */
export const defaultPlugins: ReadonlyArray<BuiltIn> = [fs]
