import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Tool from "effect/ai/Tool"
import { DataFlow, type ToolAction, Verdict } from "../../agent/index.ts"
import { Plugin } from "../../plugin/index.ts"
import type { BuiltIn } from "../BuiltIn.ts"
import { Coverage } from "./Coverage.ts"
import { granted, Remembered, type Rule } from "./grants.ts"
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

const Config = Plugin.config(
  Schema.Struct({
    mode: Mode,
    allow: Schema.Array(RuleText),
    ask: Schema.Array(ToolName),
    "allow-after-secrets": Schema.Array(RuleText)
  })
)

/** Plain JavaScript can annotate with anything, such as `"false"`. */
const isMarked = (tool: Tool.Any, key: Context.Reference<boolean>) =>
  Object.is(Context.get(tool.annotations, key), true)

const REASONS = {
  unmarked: "The tool is not marked read-only.",
  edits: "The tool edits files in the workspace.",
  listed: 'The tool is in the "ask" list.',
  noPattern: "Its allow rule has a pattern, and this tool takes none."
}

/** What the `Coverage` of `shell.run` and of `web.fetch` say. */
const GAP = /^(No allow rule covers( the host)?|Allow rules cannot tell what) "([^"\\]|\\.)*"( would do)?\.$/

export const MODE_GUARD = "permissions/mode"

/** Whether this is the whole of a question that an allow rule would have spared, with nobody else's added to it. */
export const isModeQuestion = (reason: string) => Object.values(REASONS).includes(reason) || GAP.test(reason)

const listOf = Effect.fnUntraced(function* (key: "allow" | "ask" | "allow-after-secrets") {
  const { isWithdrawn } = yield* Remembered
  return (yield* Config)[key].filter((entry) => !isWithdrawn(key, entry))
})

const verdictOn = (tool: Tool.Any, mode: typeof Mode.Type) => {
  if (mode === "allow-all" || isMarked(tool, Tool.Readonly) || isMarked(tool, Harmless)) return Verdict.allow
  if (!isMarked(tool, WorkspaceEdit)) return Verdict.ask(REASONS.unmarked)
  return mode === "accept-edits" ? Verdict.allow : Verdict.ask(REASONS.edits)
}

/** What is left of a question, once these rules have had their say. */
const underRules = Effect.fnUntraced(function* (verdict: Verdict, all: ReadonlyArray<Rule>, action: ToolAction) {
  const rules = all.filter((rule) => rule.tool === action.name)
  if (rules.length === 0) return verdict
  const patterns = rules.flatMap(({ pattern }) => pattern ?? [])
  if (patterns.length < rules.length) return Verdict.allow
  const coverage = Context.get(action.tool.annotations, Coverage)
  const gap = coverage ? yield* coverage(patterns, action.arguments) : REASONS.noPattern
  return gap === undefined ? Verdict.allow : Verdict.ask(gap)
})

/** The question about a call that could take a secret out of the machine. No `allow` rule spares it. */
const aboutSecrets = Effect.fnUntraced(function* (action: ToolAction) {
  const { mode } = yield* Config
  const { sends, readsPrivate } = action.flow
  if (!sends || mode === "allow-all") return undefined
  const read = (yield* DataFlow.sources).private
  if (read.length === 0 && !readsPrivate) return undefined
  const secret =
    read.length > 0
      ? `This session has read ${read.join(", ")}`
      : `The call reads ${readsPrivate === true ? "private data" : readsPrivate}`
  const question = Verdict.ask(`${secret}, which may hold secrets, and ${action.name} can send data out.`)
  const allowed = yield* listOf("allow-after-secrets")
  return (yield* underRules(question, allowed.map(ruleOf), action)).kind === "allow" ? undefined : question
})

const judge = Effect.fnUntraced(function* (action: ToolAction) {
  const { mode } = yield* Config
  const leak = yield* aboutSecrets(action)
  if (leak !== undefined) return leak
  const verdict = (yield* listOf("ask")).includes(action.name)
    ? Verdict.ask(REASONS.listed)
    : verdictOn(action.tool, mode)
  if (verdict.kind === "allow") return verdict
  const left = yield* underRules(verdict, [...(yield* listOf("allow")).map(ruleOf), ...(yield* granted)], action)
  return left.kind === "allow" || (yield* (yield* Remembered).spares(action)) ? Verdict.allow : left
})

const check = Config.use(({ allow, ask, "allow-after-secrets": after }) =>
  warnOfUseless([...allow, ...ask, ...after].map(ruleOf))
)

/**
 * A plugin whose guard asks a person to approve tool calls. Its config's `mode` and `ask` list say which calls, and its
 * `allow` rules exempt some. The guard is present in every mode, so a call that it asked about can be resumed under any
 * other mode.
 */
export const permissions: BuiltIn = Plugin.make("permissions")
  .config(Config, { mode: "ask", allow: [], ask: [], "allow-after-secrets": [] })
  .lifespan("rules", check)
  .guard("mode", judge)
