/** Tries variants of an agent on the same cases, and scores them. */
export { type EvalCase as Case, fromJsonLines, fromSessions } from "./cases.ts"
export { type Eval, make, type Variant } from "./definition.ts"
export { law } from "./law.ts"
export { compare, type Comparison, type Report } from "./report.ts"
export { run } from "./run.ts"
export { answer, judge, type Run, type Score, tools, value, within } from "./scorers.ts"
