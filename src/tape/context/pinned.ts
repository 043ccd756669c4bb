/** A pinned message, such as a skill's instructions, stays in context when an anchor cuts off those around it. */
import { textOf } from "../../core/Message.ts"
import type { Entry, EntryOf } from "../Entry.ts"

type Pinned = NonNullable<EntryOf<"anchor">["pinned"]>

/** The most characters that an anchor keeps, and the most messages that it names. */
export const [PINNED_ROOM, MOST_PINNED] = [100_000, 50]

/** What an anchor keeps of the context before `cut`. The latest come first for the room; the rest keep only their names. */
export const pinnedBefore = (context: ReadonlyArray<Entry>, cut: number, room = PINNED_ROOM): Pinned | undefined => {
  const hidden = new Set(context.map((entry) => entry.kind === "hidden" && entry.target))
  const anchor = context.filter((entry) => entry.kind === "anchor").at(-1)
  const texts = new Map(
    anchor && !hidden.has(anchor.position) ? anchor.pinned?.map(({ name, text }) => [name, text]) : []
  )
  for (const entry of context) {
    if (entry.kind !== "message" || entry.pinned === undefined || hidden.has(entry.position)) continue
    texts.delete(entry.pinned)
    if (entry.position < cut) texts.set(entry.pinned, textOf(entry.message.content))
  }
  const latest = [...texts].slice(-MOST_PINNED).reverse()
  const kept = latest.map(([name, text]) =>
    text && text.length <= room ? ((room -= text.length), { name, text }) : { name }
  )
  return kept.length > 0 ? kept.reverse() : undefined
}

export const pinnedInWords = ({ name, text }: Pinned[number]) =>
  text === undefined
    ? `What ${name} gave earlier no longer fits here. Call it again if you need it.`
    : `Kept from earlier, what ${name} gave:\n\n${text}`
