/** When a provider keeps refusing a session, the ways to cut its context that might get it accepted. */
import { sinceAnchor } from "../../tape/context/anchors.ts"
import type { Draft, Entry, EntryOf } from "../../tape/Entry.ts"
import { isStep } from "../../tape/context/requests.ts"
import { lastTurn, promptOf } from "../../tape/turns.ts"

const reason = "The provider refused the session with this, and accepted it without."

const hasMedia = ({ message: { content } }: EntryOf<"message">) =>
  typeof content !== "string" && content.some((part) => "data" in part)

/**
 * Entries to try, each set bolder than the one before: hiding what was new when the refusals began; hiding the reply
 * before that and all media too; and starting again from the current prompt. There are none until an earlier attempt
 * has been refused. The current prompt, and the model's own steps in this turn, always stay.
 */
export const remediesFor = (held: ReadonlyArray<Entry>): Array<Array<Draft>> => {
  const accepted = held.findLast((entry) => isStep(entry) && entry.error === undefined)?.position ?? -1
  const attempt = held.findLast(({ kind }) => kind === "turn_started" || kind === "turn_resumed")?.position ?? 0
  const refused = held.findLast(
    (entry) =>
      entry.kind === "model_call" &&
      entry.error?.reason === "invalid-request" &&
      entry.error.kind !== "temporary" &&
      entry.position < attempt
  )?.position
  const turn = lastTurn(held)
  if (refused === undefined || refused < accepted || turn === undefined) return []

  const entries = sinceAnchor(held)
  const hidden = new Set(entries.flatMap((entry) => (entry.kind === "hidden" ? entry.target : [])))
  const older = entries
    .filter((entry) => entry.kind === "message")
    .filter(
      ({ message, position }) => !hidden.has(position) && (message.role === "tool" || position < turn.start.position)
    )
  const fresh = older.filter(
    ({ message, position }) => message.role !== "assistant" && position > accepted && position < refused
  )
  const wider = older.filter((entry) => entry.position > accepted || hasMedia(entry))
  const hiding = (messages: typeof older) =>
    messages.map(({ position }): Draft => ({ kind: "hidden", target: position, reason }))
  const keepFrom = promptOf(turn.entries)?.position
  const isAnythingLeft = entries.some(
    ({ kind, position }) => kind === "anchor" || (kind === "message" && position < turn.start.position)
  )
  return [
    ...(fresh.length > 0 ? [hiding(fresh)] : []),
    ...(wider.length > fresh.length ? [hiding(wider)] : []),
    ...(isAnythingLeft && keepFrom !== undefined ? [[{ kind: "anchor", name: "refused", keepFrom } as const]] : [])
  ]
}
