/** How an attempt at a turn ended, without repeating what the rows above it say. */
import { textOf } from "../../core/Message.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { CUT_OFF, isReply } from "../../tape/turns.ts"
import { dotted } from "../data/figures.ts"
import type { Story } from "../data/story.ts"
import { Fold } from "../parts/Fold.tsx"
import { Markdown } from "../parts/Markdown.tsx"
import { Badge } from "../parts/Text.tsx"

const ENDINGS = { done: "The answer", waiting: "Paused", failed: "Failed", interrupted: "Interrupted" }

/** Whether an answer is only a reply that was cut off, joined to the replies that went on with it. */
const isJoined = (answer: string, entries: ReadonlyArray<Entry>) =>
  entries.some((entry) => entry.kind === "message" && entry.source === CUT_OFF) &&
  entries
    .flatMap((entry) => (isReply(entry) ? textOf(entry.message.content) : []))
    .some((_, index, pieces) => pieces.slice(index).join("") === answer)

export const Ending = ({ entry, story }: { entry: EntryOf<"turn_ended">; story: Story }) => {
  const { answeredBy, error, output, position, status } = entry
  const turn = story.turns.findLast(({ start }) => start.position < position)
  const before = turn?.entries.filter((each) => each.position < position) ?? []
  const answer = status === "done" ? output : undefined
  if (answer && isJoined(answer, before))
    return (
      <Fold id={`${position}`} class="aside" summary="The answer in one piece">
        <Markdown text={answer} />
      </Fold>
    )
  const isTold = before.findLast((each) => each.kind === "model_call")?.error?.message === error?.message
  return (
    <>
      <p class={error ? "note failure" : "note"}>
        {dotted(ENDINGS[status], !isTold && error?.message, answeredBy && `given by ${answeredBy}`)}
      </p>
      {answer !== undefined &&
        (answer.trim() === "" ? <Badge tone="waiting">empty</Badge> : <Markdown text={answer} />)}
    </>
  )
}
