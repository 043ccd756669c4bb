/** Test layers, generators and laws, for your own agents and plugins. */
export { type CheckOptions, LawBroken } from "./checks.ts"
export * as Conformance from "./conformance/Conformance.ts"
export * as Generate from "./Generate.ts"
export type { Law } from "./Law.ts"
export * as Laws from "./Laws.ts"
export { Recorded } from "./Recorded.ts"
export { ReplayDiffers } from "./replay/difference.ts"
export type { Replayed } from "./replay/replay.ts"
export type { Call as ScriptedCall, Full as FullReply, Reply } from "./Reply.ts"
export type { Report } from "./Report.ts"
export type { Run } from "./Run.ts"
export type { Fault, Scenario, ScenarioEvent, ScenarioTurn } from "./Scenario.ts"
export type { Subject } from "./simulation.ts"
export * as Test from "./Test.ts"

// A user's declarations name these when they are inferred, and cannot reach into a namespace for them.
export type { Case, NotConforming } from "./conformance/Case.ts"
