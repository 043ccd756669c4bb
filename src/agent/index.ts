/** Agents, and the values that plugins mount on them. */
export * as Agent from "./Agent.ts"
export type { Approval } from "./tools/answers.ts"
export { Approver } from "./tools/approval.ts"
export { Pinned, Precheck, Question, Touches } from "./tools/annotations.ts"
export * as DataFlow from "./DataFlow.ts"
export * as Approvals from "./Approvals.ts"
export type { Budget } from "../core/Spent.ts"
export type { Price } from "./budget/Budget.ts"
export type { SpendingLimit } from "./budget/spending.ts"
export { Decision } from "../core/Decision.ts"
export { type Action, type ChildAction, type FinishAction, type Guard, type ToolAction, Verdict } from "./Guard.ts"
export type { Limits } from "./budget/Budget.ts"
export { standardTool } from "./tools/parameters.ts"
export type { Policy } from "./Policy.ts"
export type { Reminder, ReminderProvider, Resident } from "./model/reminders.ts"
export { type Steer, SteeringInbox } from "./steering.ts"
export type { ResultTransform } from "./tools/transforms.ts"
export * as Wait from "./waiting/Wait.ts"
export type { Delivered } from "./waiting/events.ts"
export type { View } from "./View.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Agent as AgentDefinition, Any as AnyAgent } from "./Agent.ts"
export type { AgentEvent } from "./typedStream.ts"

// A user's declarations name these when they are inferred.
export type { Flow as DataFlowDeclared, Sources as DataFlowSources } from "./DataFlow.ts"
export type { AskOptions } from "./Guard.ts"
