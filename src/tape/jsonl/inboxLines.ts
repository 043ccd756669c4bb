/**
 * A tape's inbox file: a line for each item, and one for each append that consumes some. That line is written before
 * the append, and counts only once the tape has grown past its position. So the two files change as one.
 */
import * as Schema from "effect/Schema"
import type { InboxItem, Receipt } from "../TapeStore.ts"
import { type Ending, headerLine, type Line, type LineFile } from "./LineFile.ts"

const isItem = Schema.is(Schema.Struct({ key: Schema.String, data: Schema.Json }))
const isConsumption = Schema.is(
  Schema.Struct({
    consumed: Schema.Array(Schema.String),
    position: Schema.Natural,
    /** The first item still queued afterwards. A search for queued items need not go further back. */
    oldest: Schema.NullOr(Schema.String)
  })
)

export const itemLine = (key: string, json: string) => `{"key":${JSON.stringify(key)},"data":${json}}\n`

export const consumptionLine = (consumed: ReadonlyArray<string>, position: number, oldest: string | null) =>
  `${JSON.stringify({ consumed, position, oldest })}\n`

const decode = (file: LineFile, { start, value }: Line) => {
  if (isConsumption(value) || isItem(value)) return value
  throw file.damage(start, "this line is not an inbox record")
}

/** A last line is unfinished if it is cut short, or announces an append that a tape of this length does not hold. */
export const inboxEnding = (file: LineFile, length: number): Ending => {
  const [last, before] = file.linesBefore(file.size)
  const unfinished = last && (last.value === undefined || (isConsumption(last.value) && last.value.position >= length))
  return file.ending(before?.end ?? file.bodyStart, unfinished ? last.start : undefined)
}

/** The line that announced an append which a tape of this length has lost, wherever later items have left it. */
export const lostConsumption = (file: LineFile, length: number) => {
  for (const line of file.linesBefore(file.size)) {
    if (isConsumption(line.value)) return line.value.position >= length ? line : undefined
  }
  return undefined
}

function* recordsOf(file: LineFile, length: number) {
  let isLast = true
  for (const line of file.linesBefore(file.size)) {
    const record = isLast && line.value === undefined ? undefined : decode(file, line)
    if (record && !("consumed" in record && record.position >= length)) yield record
    isLast = false
  }
}

export const queuedItems = (file: LineFile, length: number) => {
  const items: Array<InboxItem> = []
  const consumed = new Set<string>()
  let oldest: string | null | undefined
  for (const record of recordsOf(file, length)) {
    if ("consumed" in record) {
      if (oldest === undefined) oldest = record.oldest
      if (oldest === null) break
      for (const key of record.consumed) consumed.add(key)
    } else {
      if (!consumed.has(record.key)) items.push(record)
      if (record.key === oldest) break
    }
  }
  return items.reverse()
}

/** The file's text without the data of the items that have been consumed, if it has any. Their keys stay used. */
export const withoutConsumedData = (file: LineFile, length: number) => {
  const queued = new Set(queuedItems(file, length).map(({ key }) => key))
  const records = [...recordsOf(file, length)].reverse()
  const kept = records.map((record) =>
    "consumed" in record || queued.has(record.key) || record.data === null ? record : { key: record.key, data: null }
  )
  if (kept.every((record, index) => record === records[index])) return undefined
  return headerLine(file.tape) + kept.map((record) => `${JSON.stringify(record)}\n`).join("")
}

/** What became of a key, if it was ever accepted. */
export const receiptFor = (file: LineFile, length: number, key: string): Receipt | undefined => {
  // Most keys are new, and a search of the bytes shows that without parsing them.
  if (!file.includes(JSON.stringify(key))) return undefined
  for (const record of recordsOf(file, length)) {
    if ("consumed" in record) {
      if (record.consumed.includes(key)) return { status: "consumed", position: record.position }
    } else if (record.key === key) return { status: "queued" }
  }
  return undefined
}
