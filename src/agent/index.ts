/** Agents, and the values that plugins mount on them. */
export * as Agent from "./Agent.ts"
export { type Approval, Approver } from "./approval.ts"
export * as Approvals from "./Approvals.ts"
export { Decision } from "../core/Decision.ts"
export { type Action, type FinishAction, type ToolAction, Verdict } from "./Guard.ts"
export type { Limits } from "./Limits.ts"
export { standardTool } from "./parameters.ts"
export type { View } from "./View.ts"
