/** A tape's file: one `{"entry": ...}` a line. Every line of a commit but its last also has `"more": true`. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { anchorStart, isStoredEntry, range } from "../store/storeRules.ts"
import type { ReadOptions, StoredEntry } from "../TapeStore.ts"
import type { Ending, Line, LineFile } from "./LineFile.ts"

/** Below this many bytes, reading on is quicker than another bisection. */
const NEAR = 16_384

export const commitLines = (bodies: ReadonlyArray<string>) =>
  bodies.map((json, index) => `{"entry":${json}${index < bodies.length - 1 ? ',"more":true' : ""}}\n`).join("")

const isEntryLine = (value: unknown): value is { readonly entry: StoredEntry; readonly more?: unknown } =>
  Predicate.isObject(value) && isStoredEntry(value.entry)

const decode = (file: LineFile, { start, value }: Line) => {
  if (isEntryLine(value)) return { entry: value.entry, more: value.more === true }
  throw file.damage(start, value === undefined ? "this line is not JSON in UTF-8" : "this line is not a tape entry")
}

/** The end of a tape's last whole commit. */
export interface Tail extends Ending {
  readonly length: number
  readonly updatedAt: number
}

export const tailOf = (file: LineFile): Tail => {
  let tornAt: number | undefined
  for (const line of file.linesBefore(file.size)) {
    const cutShort = tornAt === undefined && line.value === undefined
    const last = cutShort ? undefined : decode(file, line)
    if (last && !last.more) {
      return { ...file.ending(line.end, tornAt), length: last.entry.position + 1, updatedAt: last.entry.at }
    }
    tornAt = line.start
  }
  return { ...file.ending(file.bodyStart, tornAt), length: 0, updatedAt: 0 }
}

/** How far a tape goes. Damage at its end is left for a read to report, so that it hides no other tape from a listing. */
export const extentOf = (file: LineFile): Pick<Tail, "length" | "updatedAt"> => {
  const tail = Result.try(() => tailOf(file))
  if (Result.isSuccess(tail)) return tail.success
  for (const { value } of file.linesBefore(file.size)) {
    if (isEntryLine(value)) return { length: value.entry.position + 1, updatedAt: value.entry.at }
  }
  return { length: 1, updatedAt: 0 }
}

/** The entries before an offset, the last one first. Their positions must count down, and end with 0. */
function* entriesBefore(file: LineFile, end: number) {
  let later: { readonly position: number; readonly start: number } | undefined
  for (const line of file.linesBefore(end)) {
    const { entry } = decode(file, line)
    if (later && later.position !== entry.position + 1) {
      throw file.damage(later.start, `entry ${later.position} follows entry ${entry.position}`)
    }
    later = { position: entry.position, start: line.start }
    yield entry
  }
  if (later && later.position !== 0) throw file.damage(later.start, `the tape starts at entry ${later.position}`)
}

/** An offset between lines, soon after the entry at this position. */
const offsetAfter = (file: LineFile, tail: Tail, position: number) => {
  let [low, high] = [file.bodyStart, tail.size]
  while (high - low > NEAR) {
    const middle = Math.floor((low + high) / 2)
    // The first is only the part of a line that lies before the middle.
    const [, line] = file.linesBefore(middle)
    if (line && decode(file, line).entry.position >= position) high = line.end
    else low = middle
  }
  return high
}

const fromAnchor = (file: LineFile, tail: Tail) => {
  const entries: Array<StoredEntry> = []
  let start: number | undefined
  for (const entry of entriesBefore(file, tail.size)) {
    entries.push(entry)
    start ??= anchorStart(entry)
    if (entry.position === start) break
  }
  return entries.reverse()
}

export const readEntries = (file: LineFile, tail: Tail, { from, limit }: ReadOptions) => {
  if (from === "anchor") {
    const entries = fromAnchor(file, tail)
    return entries.slice(0, range(entries.length, 0, limit).end)
  }
  const { start, end } = range(tail.length, from, limit)
  const entries: Array<StoredEntry> = []
  if (start === end) return entries
  for (const entry of entriesBefore(file, end === tail.length ? tail.size : offsetAfter(file, tail, end - 1))) {
    if (entry.position < end) entries.push(entry)
    // A read of the whole tape goes on to the header, so that nothing hides before the first entry.
    if (entry.position === start && start > 0) break
  }
  return entries.reverse()
}
