import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { type ToolAction, Verdict } from "../../agent/index.ts"
import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { Coverage } from "./Coverage.ts"
import { granted, type Rule } from "./grants.ts"
import { warnOfUseless } from "./useless.ts"

/** Annotate a tool with `true` if all that it does is to edit files inside the workspace. */
export const WorkspaceEdit = Context.Reference<boolean>("effect-capstan/WorkspaceEdit", { defaultValue: () => false })

/** Marks a built-in tool that changes only its own session, so that no mode asks about it. The `ask` list still can. */
export const Harmless = Context.Reference<boolean>("effect-capstan/Harmless", { defaultValue: () => false })

export const Mode = Schema.Literals(["ask", "accept-edits", "allow-all"])

const RULE = /^([\w.-]+)(?:\((.+)\))?$/s

const RuleText = Schema.String.check(
  Schema.isPattern(RULE, {
    message: 'A rule is a tool, as in "fs.write", or a tool and a pattern, as in "shell.run(git diff *)"'
  })
)

const ruleOf = (text: string): Rule => {
  const [, tool = "", pattern] = RULE.exec(text) ?? []
  return pattern === undefined ? { tool } : { tool, pattern }
}

const ToolName = Schema.String.check(Schema.isPattern(/^[\w.-]+$/, { message: 'Name a tool, as in "web.fetch"' }))

const Config = Plugin.config(Schema.Struct({ mode: Mode, allow: Schema.Array(RuleText), ask: Schema.Array(ToolName) }))

/** Plain JavaScript can annotate with anything, such as `"false"`. */
const isMarked = (tool: Tool.Any, key: Context.Reference<boolean>) =>
  Object.is(Context.get(tool.annotations, key), true)

const verdictOn = (tool: Tool.Any, mode: typeof Mode.Type) => {
  if (mode === "allow-all" || isMarked(tool, Tool.Readonly) || isMarked(tool, Harmless)) return Verdict.allow
  if (!isMarked(tool, WorkspaceEdit)) return Verdict.ask("The tool is not marked read-only.")
  return mode === "accept-edits" ? Verdict.allow : Verdict.ask("The tool edits files in the workspace.")
}

const judge = Effect.fnUntraced(function* ({ arguments: args, name, tool }: ToolAction) {
  const { allow, ask, mode } = yield* Config
  const verdict = ask.includes(name) ? Verdict.ask('The tool is in the "ask" list.') : verdictOn(tool, mode)
  if (verdict.kind === "allow") return verdict
  const rules = [...allow.map(ruleOf), ...(yield* granted)].filter((rule) => rule.tool === name)
  if (rules.length === 0) return verdict
  const patterns = rules.flatMap(({ pattern }) => pattern ?? [])
  if (patterns.length < rules.length) return Verdict.allow
  const coverage = Context.get(tool.annotations, Coverage)
  const gap = coverage ? yield* coverage(patterns, args) : "Its allow rule has a pattern, and this tool takes none."
  return gap === undefined ? Verdict.allow : Verdict.ask(gap)
})

const check = Config.use(({ allow, ask }) => warnOfUseless([...allow, ...ask].map(ruleOf)))

/**
 * A guard that asks a person about a call, as far as its config's `mode` or `ask` list wants and its `allow` rules
 * do not cover the call. It is there in every mode, so that a call that it asked about can be resumed under any other.
 */
export const permissions: BuiltIn = Plugin.make("permissions")
  .config(Config, { mode: "ask", allow: [], ask: [] })
  .lifespan("rules", check)
  .guard("mode", judge)
