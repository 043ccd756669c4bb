/** An anchor cuts context short. What must outlive the cut is carried over it here, whoever appends it. */
import type { Draft, Entry, EntryOf } from "../Entry.ts"
import { lastOf } from "../lastOf.ts"
import { keptIn, lastTurn, openCallsOf, promptOf } from "../turns.ts"
import { pinnedBefore } from "./pinned.ts"

export const lastAnchor = (entries: ReadonlyArray<Entry>) => lastOf(entries, "anchor")

export const keptFrom = ({ keepFrom, position }: EntryOf<"anchor">) => Math.min(keepFrom ?? position, position)

/** The entries from a position on. */
export const entriesFrom = (entries: ReadonlyArray<Entry>, from: number): Array<Entry> =>
  entries.slice(entries.findLastIndex(({ position }) => position < from) + 1)

/** The entries from the last anchor on, or from the earlier position that it keeps from. */
export const sinceAnchor = (entries: ReadonlyArray<Entry>): Array<Entry> => {
  const anchor = lastAnchor(entries)
  return entriesFrom(entries, anchor === undefined ? 0 : keptFrom(anchor))
}

/** Where a writer's entries start: at the last anchor, or before it if it stands in the tape's last turn. */
export const heldFrom = (entries: ReadonlyArray<Entry>): number => {
  const anchor = lastAnchor(entries)
  if (anchor === undefined) return 0
  const isInLastTurn = (lastOf(entries, "turn_started")?.position ?? -1) < anchor.position
  return Math.min(keptFrom(anchor), isInLastTurn ? (anchor.turnFrom ?? Infinity) : Infinity)
}

/** An anchor with what follows from it. Its turn keeps its prompt and open calls; state, resident content and labels are kept. */
export const carriedOver = (given: EntryOf<"anchor">, before: ReadonlyArray<Entry>): Array<Draft> => {
  const labels = before.flatMap((entry) =>
    entry.kind === "labelled" ? [[`${entry.label} ${entry.source}`, entry] as const] : []
  )
  const state = [
    ...["state", "residents"].flatMap((kind) => before.findLast((entry) => entry.kind === kind) ?? []),
    ...new Map(labels).values()
  ]
  // What one anchor has cut off, no later one brings back: a writer no longer holds it.
  const previous = lastAnchor(before)
  const floor = previous === undefined ? 0 : keptFrom(previous)
  const within = given.keepFrom === undefined ? given : { ...given, keepFrom: Math.max(given.keepFrom, floor) }
  const pinned = given.pinned ?? pinnedBefore(sinceAnchor(before), keptFrom(within))
  const anchor = pinned === undefined ? within : { ...within, pinned }
  const turn = lastTurn(before)
  if (turn === undefined || (turn.end?.status === "done" && keptIn(turn.entries).size === 0)) return [anchor, ...state]

  const turnFrom = turn.start.position
  const open = [...openCallsOf(turn.entries).values()].map(({ position }) => position)
  // A turn that has failed may have failed on its prompt, and an anchor after it is how a person gets past that.
  if (turn.end !== undefined && open.length === 0) return [{ ...anchor, turnFrom }, ...state]
  const from = Math.min(keptFrom(anchor), ...open)
  const prompt = promptOf(turn.entries)
  const request = prompt !== undefined && prompt.position < from ? prompt : undefined
  return [{ ...anchor, turnFrom, request, keepFrom: from < anchor.position ? from : undefined }, ...state]
}
