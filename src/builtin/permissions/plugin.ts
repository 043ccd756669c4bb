import * as Context from "effect/Context"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { Verdict } from "../../agent/index.ts"
import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"

/** Annotate a tool with `true` if all that it does is to edit files inside the workspace. */
export const WorkspaceEdit = Context.Reference<boolean>("effect-capstan/WorkspaceEdit", { defaultValue: () => false })

export const Mode = Schema.Literals(["ask", "accept-edits", "allow-all"])

const Config = Plugin.config(Schema.Struct({ mode: Mode }))

/** Plain JavaScript can annotate with anything, such as `"false"`. */
const isMarked = (tool: Tool.Any, key: Context.Reference<boolean>) =>
  Object.is(Context.get(tool.annotations, key), true)

const verdictOn = (tool: Tool.Any, mode: typeof Mode.Type) => {
  if (mode === "allow-all" || isMarked(tool, Tool.Readonly)) return Verdict.allow
  if (!isMarked(tool, WorkspaceEdit)) return Verdict.ask("The tool is not marked read-only.")
  return mode === "accept-edits" ? Verdict.allow : Verdict.ask("The tool edits files in the workspace.")
}

/**
 * A guard that asks a person before a tool changes anything, as far as its config's `mode` wants. It is there in every
 * mode, so that a call that it asked about can be resumed under any other.
 */
export const permissions: BuiltIn = Plugin.make("permissions")
  .config(Config, { mode: "ask" })
  .guard("mode", ({ tool }) => Config.useSync(({ mode }) => verdictOn(tool, mode)))
