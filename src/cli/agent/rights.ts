/** From the `tools` and `disallowedTools` of an agent's file to its rights. What cannot be kept to exactly is left out. */
import { covers } from "../../agent/MountedAgent.ts"
import { toolIn } from "../../builtin/skills/allowedTools.ts"
import type { Definition } from "./definitions.ts"

/** A large result is of no use without the last. */
export const READING = ["fs.read", "fs.list", "fs.glob", "fs.grep", "spill.read"]

/** Claude Code's names, beside those that a skill may use. */
const ALIASES = new Map([
  ["skill", "skills.*"],
  ["askuserquestion", "user.ask"]
])

const overlaps = (one: string, other: string) => covers(one, other) || covers(other, one)

const rightOf = (entry: string, tools: ReadonlyArray<string>) => {
  const [, alias, name = "*"] = /^mcp__(.+?)(?:__(.+))?$/.exec(entry) ?? []
  if (alias !== undefined) return alias === "*" ? "mcp.*" : `mcp.${alias}.${name}`
  if (tools.some((tool) => overlaps(entry, tool))) return entry
  return ALIASES.get(entry.toLowerCase()) ?? toolIn(entry).tool
}

/** `tools` are the parent's, with a name that ends in `*` for those that come with a session. */
export const rightsOf = ({ list, text }: Definition, tools: ReadonlyArray<string>) => {
  const [listed, denied] = ["tools", "disallowedtools"].map((key) => list(key)?.map((entry) => entry.text))
  const isPlanning = text("permissionmode").toLowerCase() === "plan"
  if (listed === undefined && denied === undefined && !isPlanning) return { rights: undefined, missing: [] }
  const isKnown = (entry: string) => tools.some((tool) => overlaps(rightOf(entry, tools), tool))
  const isUsable = (entry: string) => isKnown(entry) && toolIn(entry).narrowed === "*"
  const wanted = listed?.filter(isUsable).map((entry) => rightOf(entry, tools)) ?? ["*"]
  const rights = [...wanted, "spill.read"]
    .flatMap((right) => tools.flatMap((tool) => (covers(right, tool) ? tool : covers(tool, right) ? right : [])))
    .filter((right) => !denied?.some((entry) => overlaps(rightOf(entry, tools), right)))
    .filter((right) => !isPlanning || READING.includes(right))
  const missing = [
    ...(listed ?? []).filter((entry) => !isUsable(entry)),
    ...(denied ?? []).filter((entry) => !isKnown(entry))
  ]
  return { rights: [...new Set(rights)], missing }
}
