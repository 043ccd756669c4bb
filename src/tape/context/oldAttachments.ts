/** Old attachments leave the context, and a note stands for each. One event on the tape says which have left. */
import * as Predicate from "effect/Predicate"
import { frozen } from "../../core/data/frozen.ts"
import type { Content, Part } from "../../core/Message.ts"
import { clip } from "../../core/text/clip.ts"
import { mapContents } from "../attachments.ts"
import type { Draft, Entry, EntryOf } from "../Entry.ts"
import { lastTurn, REWOUND } from "../turns.ts"

/** The attachments of the messages `before` a position have left the context. */
const LEFT = "tape.attachments_left"

export const isLeaving = (entry: Entry): entry is EntryOf<"event"> & { readonly name: typeof LEFT } =>
  entry.kind === "event" && entry.name === LEFT

/** Whether an entry can change which attachments have left. A rewind brings back those that left in its turns. */
export const movesAttachments = (entry: Entry) =>
  entry.kind === "event" && (entry.name === LEFT || entry.name === REWOUND)

const positionIn = ({ data }: EntryOf<"event">, field: string) =>
  Predicate.hasProperty(data, field) && Predicate.isNumber(data[field]) ? data[field] : 0

export const leftBefore = (event: EntryOf<"event"> | undefined) => (event ? positionIn(event, "before") : 0)

/** The entries of one sort that no rewind has taken back. */
const notRewound = <A extends Entry>(entries: ReadonlyArray<Entry>, isWanted: (entry: Entry) => entry is A) => {
  let found: Array<A> = []
  for (const entry of entries) {
    if (entry.kind === "event" && entry.name === REWOUND)
      found = found.filter(({ position }) => position < positionIn(entry, "from"))
    if (isWanted(entry)) found.push(entry)
  }
  return found
}

/** The event that is in force, if any attachments have left. */
export const lastLeaving = (entries: ReadonlyArray<Entry>) => notRewound(entries, isLeaving).at(-1)

const noteFor = (part: Part): Part => {
  if (part.type === "text") return part
  const name = part.type === "file" && part.name ? `${clip(part.name, 200)}, ` : ""
  return { type: "text", text: `[Attachment no longer shown (${name}${clip(part.mediaType, 200)})]` }
}

const hasAttachment = (content: Content) => typeof content !== "string" && content.some(({ type }) => type !== "text")

/** What the user or a tool said in an entry, and where it was first said. */
const saidIn = (entry: Entry) => {
  if (entry.kind === "anchor") return entry.request
  if (entry.kind === "tool_finished") return entry
  if (entry.kind !== "message" || entry.message.role === "assistant") return undefined
  return { position: entry.position, content: entry.message.content }
}

const withNotes = <A extends Entry>(entry: A) =>
  // The entry keeps its kind.
  frozen(mapContents(entry, (content) => (typeof content === "string" ? content : content.map(noteFor)))) as A

/** An entry with a note for each attachment, if it was said before this position. */
export const notedBefore = <A extends Entry>(before: number, entry: A): A => {
  const said = before > 0 ? saidIn(entry) : undefined
  return said && said.position < before && hasAttachment(said.content) ? withNotes(entry) : entry
}

/** The entries that a writer holds, with notes for the attachments that have left and for past requests' copies. */
export const withoutOldAttachments = (entries: Array<Entry>): Array<Entry> => {
  const event = lastLeaving(entries)
  if (event === undefined) return entries
  return entries.map((entry) =>
    entry.kind === "model_call" && entry.rewrite?.messages && entry.position < event.position
      ? withNotes(entry)
      : notedBefore(leftBefore(event), entry)
  )
}

/**
 * What to record before a turn's prompt, so that no attachment is in context for more than
 * `turns`. When one must leave, so do all that have had over half their turns: each change spoils the prompt cache.
 */
export const leavingNow = (entries: ReadonlyArray<Entry>, turn: string, turns = Infinity): Array<Draft> => {
  if (turns === Infinity) return []
  const starts = notRewound(entries, (entry) => entry.kind === "turn_started").map(({ position }) => position)
  // Until a new turn's first commit, the last turn on the tape is the one before.
  if (lastTurn(entries)?.start.turn !== turn) starts.push((entries.at(-1)?.position ?? -1) + 1)
  const [gone, due] = [leftBefore(lastLeaving(entries)), starts.at(-turns) ?? 0]
  const isDue = entries.some((entry) => {
    const said = saidIn(entry)
    return said !== undefined && gone <= said.position && said.position < due && hasAttachment(said.content)
  })
  if (!isDue) return []
  return [{ kind: "event", name: LEFT, data: { before: starts.at(-Math.floor(turns / 2) - 1)! } }]
}
