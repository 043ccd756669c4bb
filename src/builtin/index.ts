/** The built-in plugins. An agent gets none of them unasked. */
import { askUser } from "./askUser/plugin.ts"
import type { BuiltIn } from "./BuiltIn.ts"
import { fs } from "./fs/plugin.ts"
import { mcp } from "./mcp/plugin.ts"
import { memory } from "./memory/plugin.ts"
import { permissions } from "./permissions/plugin.ts"
import { sandbox } from "./sandbox/plugin.ts"
import { schedule } from "./schedule/plugin.ts"
import { shell } from "./shell/plugin.ts"
import { skills } from "./skills/plugin.ts"
import { spill } from "./spill/plugin.ts"
import { tapes } from "./tapes/plugin.ts"
import { telegram } from "./telegram/plugin.ts"
import { todo } from "./todo/plugin.ts"
import { undo } from "./undo/plugin.ts"
import { web } from "./web/plugin.ts"
import { workspace } from "./workspace/plugin.ts"

export {
  askUser,
  type BuiltIn,
  fs,
  mcp,
  memory,
  permissions,
  sandbox,
  schedule,
  shell,
  skills,
  spill,
  tapes,
  telegram,
  todo,
  undo,
  web,
  workspace
}
export { WorkspaceEdit } from "./permissions/plugin.ts"
export type { BubblewrapOptions } from "./sandbox/options.ts"
export { layerBubblewrap } from "./sandbox/plugin.ts"

/** Every built-in plugin, for the `builtins` option of `loadPlugins`. */
export const all: ReadonlyArray<BuiltIn> = [
  askUser,
  fs,
  mcp,
  memory,
  permissions,
  sandbox,
  schedule,
  shell,
  skills,
  spill,
  tapes,
  telegram,
  todo,
  undo,
  web,
  workspace
]

/**
 * The plugins `fs` and `web`: a start for an agent that works on files and reads the web. The CLI's agent has these and
 * more.
 */
export const defaultPlugins: ReadonlyArray<BuiltIn> = [fs, web]
