/** What a store holds of an eval: the list of its runs, and each run's result as an event on that run's own tape. */
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { nothingSpent, Spent } from "../core/Spent.ts"
import { readHeld } from "./Tape.ts"
import { type TapeId, TapeStore } from "./TapeStore.ts"

const Graded = Schema.Struct({
  /** `skipped` means that the budget ran out or the eval was stopped first. */
  status: Schema.Literals(["scored", "inapplicable", "error", "skipped"]),
  score: Schema.optional(Schema.Finite),
  reason: Schema.optional(Schema.String)
})
export type Graded = typeof Graded.Type

const Labels = Schema.Struct({
  variant: Schema.String,
  case: Schema.String,
  repeat: Schema.Natural,
  session: Schema.String
})
export type Labels = typeof Labels.Type

/** The stored result of one run of an eval: its scores, and what it spent. */
export const EvalResult = Schema.Struct({
  ...Labels.fields,
  /** The run's scores, by scorer. When the run itself has failed, each scorer has that error. */
  scores: Schema.Record(Schema.String, Graded),
  spent: Spent,
  /** What its judges spent. */
  judging: Spent,
  /** How many of its calls had no recorded result, and how many were denied. */
  unrecorded: Schema.Natural,
  denied: Schema.Natural
})
/** The stored result of one run of an eval: its scores, and what it spent. */
export type EvalResult = typeof EvalResult.Type

/** `round` counts the starts that were told to run everything afresh. */
const Plan = Schema.Struct({ round: Schema.Natural, scorers: Schema.Array(Schema.String), runs: Schema.Array(Labels) })
export type Plan = typeof Plan.Type

export const SCORED = "eval.scored"

/** No user's namespace holds NUL. Each plan is an anchor, so a read from the last anchor gives only the latest. */
export const plansIn = (namespace: string) => `${namespace}\0evals`

export const readPlan = Effect.fnUntraced(function* (namespace: string, name: string) {
  const store = yield* TapeStore
  const last: unknown = (yield* store.read({ namespace: plansIn(namespace), session: name }, { from: "anchor" })).at(-1)
  return Schema.is(Plan)(last) ? { round: last.round, scorers: last.scorers, runs: last.runs } : undefined
})

export const readScored = Effect.fnUntraced(function* (id: TapeId) {
  const events = (yield* readHeld(yield* TapeStore, id)).filter((entry) => entry.kind === "event")
  return events.findLast(({ name }) => name === SCORED)?.data
})

const NOT_RUN = { scores: {}, spent: nothingSpent, judging: nothingSpent, unrecorded: 0, denied: 0 }

export const resultsOf = (namespace: string, { scorers, runs }: Plan) =>
  Effect.forEach(runs, (labels) =>
    Effect.map(readScored({ namespace, session: labels.session }), (data): EvalResult => {
      const { scores, spent, judging, unrecorded, denied }: Omit<EvalResult, keyof Labels> = Schema.is(EvalResult)(data)
        ? data
        : NOT_RUN
      const graded = (scorer: string): [string, Graded] => [scorer, scores[scorer] ?? { status: "skipped" }]
      return { ...labels, scores: Record.fromIterableWith(scorers, graded), spent, judging, unrecorded, denied }
    })
  )

/** @internal The names of the evals that have been started in a namespace, the most recently changed first. */
export const listEvals = Effect.fnUntraced(function* (namespace: string) {
  return (yield* (yield* TapeStore).list(plansIn(namespace))).map(({ session }) => session)
})

/** @internal The runs of an eval's latest start, or `undefined` if no eval has this name. A run that is not scored yet is `skipped`. */
export const readEvalResults = Effect.fnUntraced(function* (namespace: string, name: string) {
  const plan = yield* readPlan(namespace, name)
  return plan && (yield* resultsOf(namespace, plan))
})
