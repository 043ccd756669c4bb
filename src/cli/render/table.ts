import { oneLine } from "./text.ts"

/** A name longer than this pushes out its own row, and no other. */
const WIDEST = 48

/** Indented lines, with their cells in columns. A cell may hold any text. */
export const table = (rows: ReadonlyArray<ReadonlyArray<string>>) => {
  const cells = rows.map((row) => row.map(oneLine))
  const widths: Array<number> = []
  for (const row of cells) {
    for (const [at, { length }] of row.entries()) widths[at] = Math.min(Math.max(widths[at] ?? 0, length), WIDEST)
  }
  return cells.map((row) => `${`  ${row.map((cell, at) => cell.padEnd(widths[at]!)).join("  ")}`.trimEnd()}\n`).join("")
}
