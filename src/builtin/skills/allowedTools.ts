/** From the entries of `allowed-tools` to rules for the permissions guard. */
import * as Context from "effect/Context"
import type * as Tool from "effect/ai/Tool"
import { Coverage } from "../permissions/Coverage.ts"
import type { Rule } from "../permissions/grants.ts"

/** The built-in plugins whose tools a skill may name. Those of MCP servers and of other plugins are never granted. */
export const GRANTING = new Set(["fs", "memory", "shell", "spill", "tapes", "todo", "web"])

/** The names that skills written for other agents use. */
const ALIASES = new Map([
  ["bash", "shell.run"],
  ["shell", "shell.run"],
  ["bashoutput", "shell.output"],
  ["killshell", "shell.kill"],
  ["killbash", "shell.kill"],
  ["read", "fs.read"],
  ["write", "fs.write"],
  ["edit", "fs.edit"],
  ["multiedit", "fs.edit"],
  ["ls", "fs.list"],
  ["glob", "fs.glob"],
  ["grep", "fs.grep"],
  ["webfetch", "web.fetch"],
  ["todowrite", "todo.write"]
])

/** The tool that an entry names, by Capstan's name for it, and the pattern in its brackets. */
export const toolIn = (entry: string) => {
  const [, given = "", pattern = "*"] = /^([^\s(]+)\s*(?:\((.+)\))?$/.exec(entry) ?? []
  const name = given.toLowerCase()
  return { tool: ALIASES.get(name) ?? name.replace("_", "."), narrowed: pattern.trim() }
}

/** The rule for an entry, if it is well formed and names one of these tools, which knows its pattern. */
export const ruleOf = (entry: string, tools: ReadonlyArray<Tool.Any>): Rule | undefined => {
  const { tool, narrowed } = toolIn(entry)
  const found = tools.find((each) => each.name === tool)
  if (found === undefined) return undefined
  if (narrowed === "*") return { tool }
  return narrowed !== "" && Context.get(found.annotations, Coverage) ? { tool, pattern: narrowed } : undefined
}
