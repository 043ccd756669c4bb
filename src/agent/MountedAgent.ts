/** An agent as a runtime has it, and which of its tools a turn may call. */
import type { Edit } from "../core/Edit.ts"
import type { ToolSpec } from "../core/ModelRequest.ts"
import type { Budget } from "../core/Spent.ts"
import type { ModelService } from "../stage/Model.ts"
import type { Owned } from "../stage/Owner.ts"
import type { RetryPolicy } from "../stage/retry.ts"
import type { OwnLimits, Prices } from "./budget/Budget.ts"
import type { Action, Guard } from "./Guard.ts"
import type { Reminder, ReminderProvider, Resident, Seam } from "./model/reminders.ts"
import type { Metrics } from "./observe/metrics.ts"
import type { Output } from "./output.ts"
import type { Policy } from "./Policy.ts"
import type { MountedTool } from "./tools/MountedTool.ts"
import type { ResultTransform } from "./tools/transforms.ts"

/** An agent with its plugins' contributions in place, each list in the one order. */
export interface MountedAgent {
  readonly name: string
  readonly identity: string
  /** The agent's own system prompt, then its plugins' fragments. */
  readonly fragments: ReadonlyArray<string>
  /** The same, each with its author. */
  readonly edits: ReadonlyArray<Edit>
  readonly model: ModelService
  readonly retry: RetryPolicy
  readonly limits: OwnLimits
  /** The bounds that it declares. */
  readonly budget: Partial<Budget>
  readonly prices: Prices
  readonly rights: Rights
  readonly output: Output | undefined
  readonly tools: ReadonlyMap<string, Owned<MountedTool>>
  /** The names of the agents that it may start. */
  readonly children: ReadonlyArray<string>
  /** The names of the agents that it may pass the conversation to. */
  readonly handoffs: ReadonlyArray<string>
  readonly specs: ReadonlyArray<ToolSpec>
  readonly guards: Readonly<Record<Action["kind"], ReadonlyArray<Owned<Guard>>>>
  readonly policy: Owned<Policy> | undefined
  /** By kind. */
  readonly residents: ReadonlyMap<string, Owned<Resident>>
  readonly reminders: ReadonlyArray<Owned<Reminder>>
  readonly providers: Readonly<Record<Seam, ReadonlyArray<Owned<ReminderProvider>>>>
  readonly transforms: ReadonlyArray<Owned<ResultTransform>>
  readonly metrics: Metrics
}

/** Each agent from the root down may list tools' names, and a tool must be on every list. A name that ends in `*` stands for every name that begins so. */
export type Rights = ReadonlyArray<ReadonlyArray<string>>

export const covers = (pattern: string, name: string) =>
  pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : pattern === name

/** A control tool only steers the loop, and a child that it starts is held to the same lists. */
export const mayCall = (rights: Rights, { isControl, spec }: MountedTool) =>
  isControl === true || rights.every((list) => list.some((pattern) => covers(pattern, spec.name)))

/** The agent under these further lists. Its model is not shown a tool that it may not call. */
export const narrowed = (agent: MountedAgent, inherited: Rights): MountedAgent => {
  const rights = [...inherited, ...agent.rights]
  if (rights.length === 0) return agent
  const specs = agent.specs.filter(({ name }) => mayCall(rights, agent.tools.get(name)!.value))
  return { ...agent, rights, specs: Object.freeze(specs) }
}
