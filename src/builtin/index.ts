/** The built-in plugins. An agent gets none of them unasked. */
import type { BuiltIn } from "./BuiltIn.ts"
import { fs } from "./fs/plugin.ts"
import { permissions, WorkspaceEdit } from "./permissions/plugin.ts"
import { spill } from "./spill/plugin.ts"
import { tapes } from "./tapes/plugin.ts"

export { type BuiltIn, fs, permissions, spill, tapes, WorkspaceEdit }

/** Every built-in, for `loadPlugins` to take as its `builtins`. */
export const all: ReadonlyArray<BuiltIn> = [fs, permissions, spill, tapes]

/** Those that the CLI's agent activates. */
export const defaultPlugins: ReadonlyArray<BuiltIn> = [fs, spill, tapes]
