/** From each run's scores to each variant's, and to the differences between variants. */
import * as Arr from "effect/Array"
import { addSpent, nothingSpent, type Spent } from "../../core/Spent.ts"
import type { EvalResult, Graded } from "../../tape/evalResults.ts"
import { type Estimate, estimateDifference, estimateScore, meanOf, ROUNDING } from "./statistics.ts"

/** One variant's score from one scorer. */
interface Summary {
  readonly scorer: string
  /** How many cases have a score. With none, there is no estimate. */
  readonly cases: number
  readonly estimate: Estimate | null
  /** How many runs have no score, for each reason. */
  readonly errors: number
  readonly skipped: number
  readonly inapplicable: number
}

/**
 * How a variant's scores differ from the first variant's or a baseline's, over the cases that have a score on both
 * sides.
 */
export interface Comparison {
  readonly variant: string
  readonly scorer: string
  readonly cases: number
  readonly difference: Estimate | null
  /** The conclusion. It is `within noise` when the interval holds 0, and `unknown` with no case to compare. */
  readonly verdict: "better" | "worse" | "within noise" | "unknown"
  /** The cases that got worse, by the most first. `session` is the run that scored the least. */
  readonly worse: ReadonlyArray<{
    readonly case: string
    readonly before: number
    readonly after: number
    readonly session: string
  }>
}

/** The result of `Eval.run`: each variant's scores and spending, and the comparisons between them. It is plain JSON. */
export interface Report {
  readonly name: string
  /** The namespace that holds the runs' sessions. */
  readonly namespace: string
  readonly variants: ReadonlyArray<{
    readonly name: string
    readonly scores: ReadonlyArray<Summary>
    /** What all the variant's runs spent, whenever they were paid for. */
    readonly spent: Spent
    readonly judging: Spent
  }>
  /** A comparison of each later variant with the first, for each scorer. */
  readonly comparisons: ReadonlyArray<Comparison>
  readonly runs: ReadonlyArray<EvalResult>
  /** How many runs had turns that an earlier start took, and that this start only scored. */
  readonly reused: number
}

/** A case's repeats are not independent, so they count as one score, which is their mean. */
const byCase = (runs: ReadonlyArray<EvalResult>, variant: string, scorer: string) => {
  const cases = new Map<string, Array<{ readonly score: number; readonly session: string }>>()
  for (const { scores, session, ...run } of runs) {
    const score = scores[scorer]?.score
    if (run.variant === variant && score !== undefined)
      cases.set(run.case, [...(cases.get(run.case) ?? []), { score, session }])
  }
  return new Map(
    [...cases].map(([id, repeats]) => {
      const { session } = repeats.toSorted((a, b) => a.score - b.score)[0]!
      return [id, { mean: meanOf(repeats.map(({ score }) => score)), session }]
    })
  )
}

type Scores = ReturnType<typeof byCase>

const comparisonOf = (variant: string, scorer: string, earlier: Scores, later: Scores): Comparison => {
  const pairs = [...later].flatMap(([id, { mean: after, session }]) =>
    earlier.has(id) ? [{ case: id, before: earlier.get(id)!.mean, after, session }] : []
  )
  const change = ({ before, after }: (typeof pairs)[number]) => after - before
  const difference = estimateDifference(pairs.map(change))
  const verdict =
    difference === null ? "unknown" : difference.low > 0 ? "better" : difference.high < 0 ? "worse" : "within noise"
  const worse = pairs.filter((pair) => change(pair) < -ROUNDING).sort((a, b) => change(a) - change(b))
  return { variant, scorer, cases: pairs.length, difference, verdict, worse }
}

const namesIn = (runs: ReadonlyArray<EvalResult>) => ({
  variants: [...new Set(runs.map(({ variant }) => variant))],
  scorers: [...new Set(runs.flatMap(({ scores }) => Object.keys(scores)))]
})

export const reportOf = (name: string, namespace: string, runs: ReadonlyArray<EvalResult>): Omit<Report, "reused"> => {
  const { variants, scorers } = namesIn(runs)
  const summaryOf = (variant: string) => {
    const own = runs.filter((run) => run.variant === variant)
    const scores = scorers.map((scorer) => {
      const means = [...byCase(own, variant, scorer).values()].map(({ mean }) => mean)
      const count = (status: Graded["status"]) => Arr.countBy(own, (run) => run.scores[scorer]?.status === status)
      const unscored = { errors: count("error"), skipped: count("skipped"), inapplicable: count("inapplicable") }
      return { scorer, cases: means.length, estimate: estimateScore(means), ...unscored }
    })
    const total = (part: "spent" | "judging") => own.map((run) => run[part]).reduce(addSpent, nothingSpent)
    return { name: variant, scores, spent: total("spent"), judging: total("judging") }
  }
  const comparisons = Arr.cartesianWith(variants.slice(1), scorers, (variant, scorer) =>
    comparisonOf(variant, scorer, byCase(runs, variants[0]!, scorer), byCase(runs, variant, scorer))
  )
  return { name, namespace, variants: variants.map(summaryOf), comparisons, runs }
}

/** Compares a report with a saved `baseline`, for each variant and scorer that the baseline names. */
export const compare = (report: Pick<Report, "runs">, baseline: Pick<Report, "runs">): Array<Comparison> => {
  const { variants, scorers } = namesIn(baseline.runs)
  return Arr.cartesianWith(variants, scorers, (variant, scorer) => {
    const earlier = byCase(baseline.runs, variant, scorer)
    return earlier.size === 0 ? [] : [comparisonOf(variant, scorer, earlier, byCase(report.runs, variant, scorer))]
  }).flat()
}
