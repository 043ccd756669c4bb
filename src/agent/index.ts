/** Agents, and the values that plugins mount on them. */
export * as Agent from "./Agent.ts"
export type { Approval } from "./tools/answers.ts"
export { Approver } from "./tools/approval.ts"
export { Question } from "./tools/MountedTool.ts"
export * as Approvals from "./Approvals.ts"
export type { Budget, Price } from "./budget/Budget.ts"
export { Decision } from "../core/Decision.ts"
export { type Action, type ChildAction, type FinishAction, type Guard, type ToolAction, Verdict } from "./Guard.ts"
export type { Limits } from "./budget/Budget.ts"
export { standardTool } from "./tools/parameters.ts"
export type { Policy } from "./Policy.ts"
export type { Reminder, ReminderProvider, Resident } from "./model/reminders.ts"
export { type Steer, SteeringInbox } from "./steering.ts"
export type { ResultTransform } from "./tools/transforms.ts"
export type { View } from "./View.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Agent as AgentDefinition, Any as AnyAgent } from "./Agent.ts"
