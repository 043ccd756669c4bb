/** What the address points at in a session. */
import type { Entry } from "../../tape/Entry.ts"
import type { CallRecord } from "../../tape/report/calls.ts"
import type { Route } from "./route.ts"
import type { Story } from "./story.ts"

export interface Target {
  /** The position whose turn and model call are shown in detail. With none, the latest are. */
  readonly at?: number | undefined
  /** The row to bring into sight, and whether that row is the very thing that was named. */
  readonly row?: number
  readonly isExact?: boolean
  /** Says what was named and is not on the tape. */
  readonly missing?: string
}

const positionsOf = ({ asks, children, ended, started }: CallRecord) =>
  [started, ended, ...asks.flatMap(Object.values), ...children.flatMap(Object.values)].map((each) => each?.position)

/** The last entry which says that a call, or its child, waits for this approval or event. */
const waiterOf = (entries: ReadonlyArray<Entry>, name: string) =>
  entries
    .filter((entry) => entry.kind === "approval_requested" || entry.kind === "child_ended")
    .findLast((entry) =>
      (entry.kind === "child_ended" ? (entry.pending ?? []) : [entry]).some(
        ({ id, waitsFor }) => id === name || waitsFor?.event === name
      )
    )

export const targetOf = (entries: ReadonlyArray<Entry>, { rows }: Story, { at, call }: Route): Target => {
  if (entries.length === 0) return {}
  if (call !== undefined) {
    const waiter = waiterOf(entries, call)
    const row = rows.findIndex((each) => each.kind === "call" && each.call.id === (waiter?.callId ?? call))
    if (row !== -1) return { at: rows[row]!.position, row, isExact: true }
    // The approval of a turn's answer belongs to no call.
    if (waiter === undefined) return { missing: `This session has no call “${call}”.` }
    at = waiter.position
  }
  if (at === undefined) return {}
  if (Number.isNaN(at)) return { missing: "The entry in this link is not a position on a tape." }
  if (at >= entries.length) return { missing: `This session has no entry ${at}. Its last is ${entries.length - 1}.` }
  const row = rows.findIndex(
    (each) => each.position === at || (each.kind === "call" && positionsOf(each.call).includes(at))
  )
  return row === -1 ? { at, row: rows.findLastIndex(({ position }) => position <= at) } : { at, row, isExact: true }
}
