/** Turns one figure's samples into a table and ratios. */
import type { Benchmark, Figure, Samples } from "./Benchmark.ts"
import { median, paired, rounded, withRange } from "./statistics.ts"
import { isTenfold, partsOf } from "./subjects.ts"

const aligned = (rows: ReadonlyArray<ReadonlyArray<string>>) => {
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)))
  return rows.map((row) => `  ${row.map((cell, column) => cell.padEnd(widths[column]!)).join("   ")}`.trimEnd())
}

/** How many times worse one subject is than another, in each round. */
export const timesWorse = ({ better }: Figure, samples: Samples, subject: string, base: string) =>
  paired(samples.get(subject), samples.get(base), (a, b) => (better === "lower" ? a / b : b / a))

const growthOf = (figure: Figure, samples: Samples, subject: string) => {
  const { name, scale } = partsOf(subject)
  const growth = timesWorse(figure, samples, subject, name).map((times) => (figure.isTotal ? times : times * scale))
  if (growth.length === 0) return []
  const over = growth.filter((times) => times > scale).length
  const flag =
    over === growth.length ? ": FASTER THAN ITS INPUT" : over > 0 ? ": faster than its input in some rounds" : ""
  return [`ten times the input costs ${name} ${withRange(growth)} times as much${flag}`]
}

export const report = (name: string, { floor, rivals }: Benchmark, figure: Figure, samples: Samples) => {
  const over = (subject: string, base: string) => paired(samples.get(subject), samples.get(base))
  const [best] = rivals
    .filter((rival) => samples.has(rival))
    .sort((a, b) => median(timesWorse(figure, samples, a, b)) - 1)
  const bases = [best, floor].filter((base) => base !== undefined).filter((base) => samples.has(base))

  const table = aligned([
    ["", "rounds", figure.unit, ...bases.map((base) => `ratio to ${base}`)],
    ...[...samples].map(([subject, values]) => [
      subject,
      String(values.length),
      withRange(values),
      ...bases.map((base) => (isTenfold(subject) ? "" : base === subject ? "1" : withRange(over(subject, base))))
    ])
  ])
  const ratios = Object.entries(figure.ratios)
    .filter(([, { subject }]) => samples.has(subject) && (best !== undefined || rivals.length === 0))
    .map(([key, { subject, target }]) => {
      const ratio = median(best === undefined ? samples.get(subject)! : over(subject, best))
      const verdict = (figure.better === "lower" ? ratio <= target : ratio >= target) ? "met" : "MISSED"
      return { key, ratio: rounded(ratio), goal: `target ${target} or ${figure.better}: ${verdict}` }
    })
  const lines = [
    ...ratios.map(
      ({ goal, key, ratio }) => `${key} is ${ratio} ${best === undefined ? figure.unit : `of ${best}`}; ${goal}`
    ),
    ...(figure.notes?.(samples) ?? []),
    ...[...samples.keys()].filter(isTenfold).flatMap((subject) => growthOf(figure, samples, subject))
  ]
  return {
    text: [`${name}: ${figure.title}`, "", ...table, "", ...lines.map((line) => `  ${line}`)].join("\n"),
    ratios: Object.fromEntries(ratios.map(({ key, ratio }) => [key, ratio]))
  }
}
