/** An eval's report, for a person. */
import * as Arr from "effect/Array"
import { counted } from "../../builtin/wording.ts"
import type { Spent } from "../../core/Spent.ts"
import type { Comparison, Report } from "../../testing/eval/report.ts"
import type { Estimate } from "../../testing/eval/statistics.ts"
import { table } from "./table.ts"
import { differenceText, oneLine, scoreText } from "./text.ts"

const MOST_ROWS = 20

const AFRESH = "If you have since edited code that a guard, a hook or a tool calls, run again with --fresh."

const cellsOf = (estimate: Estimate | null, show: (value: number) => string) =>
  estimate === null ? ["-", "-"] : [show(estimate.mean), `${show(estimate.low)} to ${show(estimate.high)}`]

const costOf = ({ cost }: Spent) => (cost === null ? "unknown" : String(Number(cost.toPrecision(4))))

const section = (title: string, header: Array<string>, rows: Array<Array<string>>, most = Infinity) => {
  const more = rows.length > most ? `  And ${rows.length - most} more (--json has all).\n` : ""
  return rows.length === 0 ? [] : [`${oneLine(title)}\n${table([header, ...rows.slice(0, most)])}${more}`]
}

const compared = (against: string, comparisons: ReadonlyArray<Comparison>) => [
  ...section(
    `Compared with ${against}`,
    ["variant", "scorer", "difference", "95% interval", "cases", "verdict"],
    comparisons.map((each) => [
      each.variant,
      each.scorer,
      ...cellsOf(each.difference, differenceText),
      `${each.cases}`,
      each.verdict
    ])
  ),
  ...section(
    `Cases that got worse than ${against}`,
    ["variant", "scorer", "case", "score", "session"],
    comparisons.flatMap(({ variant, scorer, worse }) =>
      worse.map((each) => [
        variant,
        scorer,
        each.case,
        `${scoreText(each.before)} to ${scoreText(each.after)}`,
        each.session
      ])
    ),
    MOST_ROWS
  )
]

export const renderEval = (
  { name, variants, comparisons, runs, reused }: Report,
  againstBaseline: ReadonlyArray<Comparison> = []
) => {
  const scores = variants.flatMap((variant) =>
    variant.scores.map(({ scorer, estimate, cases, errors, skipped, inapplicable }) => {
      const counts = { [errors === 1 ? "error" : "errors"]: errors, skipped, inapplicable }
      const unscored = Object.entries(counts).flatMap(([why, count]) => (count > 0 ? `${count} ${why}` : []))
      return [variant.name, scorer, ...cellsOf(estimate, scoreText), `${cases}`, unscored.join(", ")]
    })
  )
  const costs = variants.map(({ name: variant, spent, judging }) => {
    const sum = (part: "unrecorded" | "denied") =>
      `${runs.reduce((count, run) => count + (run.variant === variant ? run[part] : 0), 0)}`
    return [
      variant,
      `${spent.steps}`,
      `${spent.tokens}`,
      costOf(spent),
      costOf(judging),
      sum("unrecorded"),
      sum("denied")
    ]
  })
  const errors = runs.flatMap(({ scores, session }) =>
    Arr.dedupe(Object.values(scores).flatMap(({ status, reason = "" }) => (status === "error" ? reason : []))).map(
      (reason) => ({ reason: ` ${reason}`, session })
    )
  )
  const causes = Object.values(Arr.groupBy(errors, ({ reason }) => reason))
  return [
    ...section(
      `${name}: ${counted(runs.length, "run")}`,
      ["variant", "scorer", "score", "95% interval", "cases", "runs with no score"],
      scores
    ),
    ...compared(`"${variants[0]!.name}"`, comparisons),
    ...compared("the baseline", againstBaseline),
    ...section(
      "Errors",
      ["runs", "first session", "cause"],
      causes.map((all) => [`${all.length}`, all[0].session, all[0].reason]),
      MOST_ROWS
    ),
    ...section(
      "Totals",
      ["variant", "steps", "tokens", "cost", "judges' cost", "unrecorded calls", "denied calls"],
      costs
    ),
    ...(reused > 0 ? [`${reused} of ${counted(runs.length, "run")} came from an earlier start. ${AFRESH}\n`] : [])
  ].join("\n")
}
