/** A stored session, read for a preflight. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import { loadAttachments } from "../../tape/attachments.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import type { Store } from "../../tape/siblings.ts"
import { alreadyDecoded, decodeStored, readDecoded } from "../../tape/Tape.ts"
import type { TapeId } from "../../tape/TapeStore.ts"
import { holderOf, lastTurn } from "../../tape/turns.ts"
import { type Past, pastOf } from "../replay/past.ts"

export interface Stored {
  readonly id: TapeId
  readonly entries: ReadonlyArray<Entry>
  readonly before: Past
}

type Start = EntryOf<"turn_started">

/** The turn that started a child, as far as the call that did so. */
const turnAbove = Effect.fnUntraced(function* (
  store: Store,
  { namespace }: TapeId,
  parent: NonNullable<Start["parent"]>
) {
  const id = { namespace, session: parent.session }
  const above = yield* readDecoded(store, id)
  const call = above.findIndex((each) => "callId" in each && each.callId === parent.callId)
  return lastTurn(above.slice(0, call + 1))
})

/** The channel of a turn, or of the one at the top of a child's tree, and whether a turn above it was resumed. */
export const originOf = Effect.fnUntraced(function* (store: Store, id: TapeId, start: Start) {
  const seen = new Set([id.session])
  let wasResumed = false
  while (start.parent !== undefined && !seen.has(start.parent.session)) {
    seen.add(start.parent.session)
    const turn = yield* turnAbove(store, id, start.parent)
    if (turn === undefined) break
    wasResumed ||= turn.entries.some(({ kind }) => kind === "turn_resumed")
    start = turn.start
  }
  return { channel: start.envelope?.["channel"], wasResumed }
})

export const readStored = Effect.fnUntraced(function* (store: Store, id: TapeId): Effect.fn.Return<Stored, StoreError> {
  const stored = [...(yield* store.read(id))]
  const decoded = yield* decodeStored(id, stored)
  for (const entry of decoded) alreadyDecoded.add((stored[entry.position] = entry))
  // A child's turn is taken with no parent running, as one in the background is.
  for (const [index, entry] of decoded.entries()) {
    if (entry.kind !== "turn_started" || entry.parent === undefined || entry.parent.background) continue
    const { session, callId, rights } = entry.parent
    const turn = yield* turnAbove(store, id, entry.parent)
    const background = { turn: turn?.start.turn ?? "", agent: turn ? holderOf(turn).agent : "" }
    const detached = { ...entry, parent: { session, callId, rights, background } }
    stored[entry.position] = decoded[index] = detached
  }
  return { id, entries: yield* loadAttachments(store, id, decoded), before: pastOf(store, id, stored) }
})
