/** Agents, and the values that plugins mount on them. */
export * as Agent from "./Agent.ts"
export { type Approval, Approver, Question } from "./approval.ts"
export * as Approvals from "./Approvals.ts"
export type { Budget, Price } from "./Budget.ts"
export { Decision } from "../core/Decision.ts"
export { type Action, type ChildAction, type FinishAction, type Guard, type ToolAction, Verdict } from "./Guard.ts"
export type { Limits } from "./Limits.ts"
export { standardTool } from "./parameters.ts"
export type { Policy } from "./Policy.ts"
export type { Reminder, ReminderProvider, Resident } from "./reminders.ts"
export { type Steer, SteeringInbox } from "./steering.ts"
export type { ResultTransform } from "./transforms.ts"
export type { View } from "./View.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Agent as AgentDefinition, Any as AnyAgent } from "./Agent.ts"
