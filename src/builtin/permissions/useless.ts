/** A misspelt rule does nothing, and would do so in silence. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Tool from "effect/ai/Tool"
import { Surfaces } from "../../plugin/index.ts"
import { AgentRuntime } from "../../stage/index.ts"
import { Coverage } from "./Coverage.ts"
import type { Rule } from "./grants.ts"

const familyOf = (name: string) => name.slice(0, name.indexOf(".") + 1)

const problemWith = ({ pattern, tool: name }: Rule, tools: ReadonlyArray<Tool.Any>) => {
  const tool = tools.find((each) => each.name === name)
  if (tool !== undefined)
    return pattern === undefined || Context.get(tool.annotations, Coverage) ? undefined : "that tool takes no pattern"
  // A whole family may come later, as `mcp.` does, or be meant for another workspace.
  if (name.includes(".") && !tools.some((each) => familyOf(each.name) === familyOf(name))) return undefined
  return `no agent starts with a tool of that name. They have: ${tools.map((each) => each.name).join(", ") || "none"}`
}

export const warnOfUseless = Effect.fnUntraced(function* (rules: ReadonlyArray<Rule>) {
  const runtime = yield* AgentRuntime
  const tools = [
    ...(yield* runtime.contributions(Surfaces.tool)),
    ...(yield* runtime.contributions(Surfaces.controlTool))
  ].map(({ value }) => value.tool)
  for (const rule of rules) {
    const problem = problemWith(rule, tools)
    if (problem !== undefined) yield* Effect.logWarning(`Check the permissions rule for "${rule.tool}": ${problem}.`)
  }
})
