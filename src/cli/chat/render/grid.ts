/** Cells in columns. */
import { oneLine } from "../../render/text.ts"
import { fit, hang, type Lines, type Look, narrower, padded, paint, widest, wrap } from "./look.ts"

type Rows = ReadonlyArray<ReadonlyArray<string>>

const GAP = "  "

/** A column that must be wrapped gets at least this. */
const LEAST = 12

const sum = (numbers: ReadonlyArray<number>) => numbers.reduce((a, b) => a + b, 0)

const widthsOf = (rows: Rows) => (rows[0] ?? []).map((_, at) => widest(rows.map((row) => row[at] ?? "")))

/** A table under its heading. Its widest columns are wrapped, and if that is not enough, each row is a record. */
export const grid = (look: Look, rows: Rows, isRight: ReadonlyArray<boolean>): Lines => {
  const [heading = [], ...body] = rows
  const natural = widthsOf(rows)
  const within = (most: number) => natural.map((width) => Math.min(width, most))
  let most = look.width
  while (most >= LEAST && sum(within(most)) + GAP.length * (natural.length - 1) > look.width) most--
  if (most < LEAST) {
    const record = (row: Lines) => row.flatMap((cell, at) => wrap(look, `${heading[at]}: ${cell}`))
    return body.length === 0 ? record(heading.map(() => "")) : body.flatMap((row) => ["", ...record(row)]).slice(1)
  }
  const widths = within(most)
  const place = (text: string, at: number) =>
    isRight[at] ? " ".repeat(Math.max(0, widths[at]! - widest([text]))) + text : padded(text, widths[at]!)
  const linesOf = (row: Lines) => {
    const cells = row.map((cell, at) => wrap({ ...look, width: Math.max(widths[at]!, 1) }, cell))
    return Array.from({ length: Math.max(...cells.map(({ length }) => length)) }, (_, line) =>
      cells
        .map((cell, at) => place(cell[line] ?? "", at))
        .join(GAP)
        .trimEnd()
    )
  }
  const rule = paint(look, widths.map((width) => "─".repeat(width)).join(GAP), "dim")
  return [...linesOf(heading), rule, ...body.flatMap(linesOf)]
}

/** A command's list, whose cells may hold any text. The last of each row is faint, and goes below if it has no room. */
export const listing = (look: Look, given: Rows): Lines => {
  const rows = given.map((row) => row.map(oneLine))
  const widths = widthsOf(rows).slice(0, -1)
  return rows.flatMap((row) => {
    const head = widths.map((width, at) => padded(row[at]!, width) + GAP).join("")
    const [used, about] = [widest([head]), row.at(-1) ?? ""]
    const faint = (room: Look) => (about === "" ? [] : wrap(room, paint(look, about, "dim")))
    if (about !== "" && look.width - used >= 2 * LEAST) return hang(head, faint(narrower(look, used)))
    return [fit(look, head.trimEnd()), ...hang("    ", faint(narrower(look, 4)))]
  })
}
