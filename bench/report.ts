/** Turns samples into a table and ratios. A ratio is taken within each round, so that a busy spell hits both sides. */
import type { Benchmark, Samples } from "./Benchmark.ts"

const median = (values: ReadonlyArray<number>) => {
  const sorted = values.toSorted((a, b) => a - b)
  const middle = (sorted.length - 1) / 2
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2
}

const rounded = (value: number) => Number(value.toPrecision(3))

const withRange = (values: ReadonlyArray<number>) =>
  `${rounded(median(values))} (${rounded(Math.min(...values))} to ${rounded(Math.max(...values))})`

const aligned = (rows: ReadonlyArray<ReadonlyArray<string>>) => {
  const widths = rows[0]!.map((_, column) => Math.max(...rows.map((row) => row[column]!.length)))
  return rows.map((row) => `  ${row.map((cell, column) => cell.padEnd(widths[column]!)).join("   ")}`.trimEnd())
}

export const report = (name: string, benchmark: Benchmark, samples: Samples) => {
  const of = (subject: string) => samples.get(subject)!
  const over = (subject: string, base: string) => of(subject).map((value, round) => value / of(base)[round]!)
  const sign = benchmark.better === "lower" ? 1 : -1
  const [best] = benchmark.rivals.toSorted((a, b) => sign * (median(of(a)) - median(of(b))))
  const bases = [best, benchmark.floor].filter((base) => base !== undefined)

  const table = aligned([
    ["", benchmark.unit, ...bases.map((base) => `ratio to ${base}`)],
    ...benchmark.subjects.map((subject) => [
      subject,
      withRange(of(subject)),
      ...bases.map((base) => (base === subject ? "1" : withRange(over(subject, base))))
    ])
  ])
  const ratios = Object.entries(benchmark.ratios).map(([key, { subject, target }]) => {
    const ratio = median(best === undefined ? of(subject) : over(subject, best))
    const verdict = sign * (ratio - target) <= 0 ? "met" : "MISSED"
    return { key, ratio: rounded(ratio), goal: `target ${target} or ${benchmark.better}: ${verdict}` }
  })
  const verdicts = ratios.map(
    ({ goal, key, ratio }) => `  ${key} is ${ratio} ${best === undefined ? benchmark.unit : `of ${best}`}; ${goal}`
  )
  return {
    text: [`${name}: ${benchmark.title}`, "", ...table, "", ...verdicts].join("\n"),
    ratios: Object.fromEntries(ratios.map(({ key, ratio }) => [key, ratio]))
  }
}
