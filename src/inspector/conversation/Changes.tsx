/** Where a conversation changes its course: a handoff to another agent, and a rewind. */
import type { EntryOf } from "../../tape/Entry.ts"
import { holderOf, rewoundIn, TAPE_TOOLS } from "../../tape/turns.ts"
import { linkTo } from "../data/route.ts"
import type { Story } from "../data/story.ts"

export const Handoff = ({ entry, story }: { entry: EntryOf<"turn_ended">; story: Story }) => {
  const turn = story.turns.findLast(({ start }) => start.position < entry.position)
  const from = turn && holderOf({ ...turn, entries: turn.entries.filter(({ position }) => position < entry.position) })
  return (
    <p class="change">
      <b>Handoff</b> {from?.agent} passed the conversation to {entry.handedTo}.
    </p>
  )
}

interface Props {
  readonly session: string
  readonly entry: EntryOf<"event">
  readonly story: Story
}

export const Rewind = ({ entry, session, story }: Props) => {
  const isGone = rewoundIn([entry])
  const turns = story.turns.filter(({ start }) => isGone(start.position))
  const [first, last] = [turns[0]!, turns.at(-1)!]
  const done = story.rows
    .flatMap((row) =>
      row.kind === "call" && row.call.started?.readOnly !== true && isGone(row.call.started?.position ?? -1)
        ? row.call.name
        : []
    )
    .filter((name) => !TAPE_TOOLS.includes(name))
  return (
    <p class="change">
      <b>Rewind</b> The model no longer sees{" "}
      <a href={linkTo({ session, at: first.start.position })}>
        {first === last ? `turn ${first.number}` : `turns ${first.number} to ${last.number}`}
      </a>
      .{done.length > 0 && ` The rewind did not undo what these tools did: ${[...new Set(done)].join(", ")}.`}
    </p>
  )
}
