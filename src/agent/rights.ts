/** Which tools a turn may call. Each agent from the root down may list some, and a tool must be on every list. */
import type { Mounted } from "./Mounted.ts"
import type { MountedTool } from "./MountedTool.ts"

/** Lists of tools' names. One that ends in `*` stands for every name that begins so. */
export type Rights = ReadonlyArray<ReadonlyArray<string>>

const covers = (pattern: string, name: string) =>
  pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : pattern === name

/** A control tool only steers the loop, and a child that it starts is held to the same lists. */
export const mayCall = (rights: Rights, { isControl, spec }: MountedTool) =>
  isControl === true || rights.every((list) => list.some((pattern) => covers(pattern, spec.name)))

/** The agent under these further lists. Its model is not shown a tool that it may not call. */
export const narrowed = (agent: Mounted, inherited: Rights): Mounted => {
  const rights = [...inherited, ...agent.rights]
  if (rights.length === 0) return agent
  const specs = agent.specs.filter(({ name }) => mayCall(rights, agent.tools.get(name)!.value))
  return { ...agent, rights, specs: Object.freeze(specs) }
}
