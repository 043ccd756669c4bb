/** A session as a conversation. */
import { useMemo } from "preact/hooks"
import type { AssistantMessage } from "../../core/Message.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { INTERRUPTED } from "../../tape/turns.ts"
import { dotted, moment } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import type { ModelCall, Row, Story, Turn } from "../data/story.ts"
import type { Draft } from "../data/useTape.ts"
import { briefly, pretty } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { List } from "../parts/List.tsx"
import { Markdown } from "../parts/Markdown.tsx"
import { Badge, Code, Said } from "../parts/Text.tsx"
import { Replaced, Step } from "./Step.tsx"
import { ToolCall } from "./ToolCall.tsx"

interface Props {
  readonly session: string
  readonly story: Story
  readonly draft: Draft
  readonly at: number | undefined
  readonly selected: ModelCall | undefined
}

const TurnRow = ({ session, turn: { number, start } }: { session: string; turn: Turn }) => (
  <div class="turn">
    <a href={linkTo({ session, at: start.position })}>Turn {number}</a>
    <span>{dotted(start.agent, moment(start.at))}</span>
    {start.parent && <a href={linkTo({ session: start.parent.session })}>↑ Open the parent</a>}
  </div>
)

const Reply = ({
  content,
  id,
  isInterrupted
}: {
  id: string
  content: AssistantMessage["content"]
  isInterrupted: boolean
}) => (
  <div class="reply">
    {content.map((part, index) => {
      if (part.type === "tool_call" || part.text.trim() === "") return null
      if (part.type === "text") return <Markdown text={part.text} />
      const summary = ["Reasoning", <span class="brief">{briefly(part.text)}</span>]
      return (
        <Fold id={`${id}.${index}`} class="aside" summary={summary}>
          <Markdown text={part.text} />
        </Fold>
      )
    })}
    {isInterrupted && <Badge>interrupted</Badge>}
  </div>
)

const Anchor = ({ entry: { name, position, state, summary } }: { entry: EntryOf<"anchor"> }) => (
  <Fold
    id={`${position}`}
    class="anchor"
    summary={[<b>Anchor: {name}</b>, <span class="brief">Context starts again here</span>]}
  >
    {summary === undefined ? <p class="faint">It has no summary.</p> : <Markdown text={summary} />}
    {state && <Code text={pretty(state)} />}
  </Fold>
)

const ENDINGS = { done: "The answer", waiting: "Paused for a person", failed: "Failed", interrupted: "Interrupted" }

const EntryRow = ({ entry, selected, session }: Pick<Props, "session" | "selected"> & { entry: Entry }) => {
  switch (entry.kind) {
    case "message":
      if (entry.message.role === "assistant")
        return (
          <Reply
            id={`${entry.position}`}
            content={entry.message.content}
            isInterrupted={entry.source === INTERRUPTED}
          />
        )
      return (
        <div class="said">
          {entry.source && <Badge>{entry.source}</Badge>}
          <Replaced what="prompt" by={entry.replacedBy} />
          <Said content={entry.message.content}>{(text) => <Markdown text={text} />}</Said>
        </div>
      )
    case "model_call":
      return <Step session={session} entry={entry} isSelected={entry === selected} />
    case "anchor":
      return <Anchor entry={entry} />
    case "hidden":
      return (
        <p class="note">
          <a href={linkTo({ session, at: entry.target })}>Entry {entry.target}</a> was hidden from the model
          {entry.reason && `: ${entry.reason}`}
        </p>
      )
    case "turn_ended":
      return (
        <>
          <p class={entry.error ? "note failure" : "note"}>
            {dotted(ENDINGS[entry.status], entry.error?.message, entry.answeredBy && `given by ${entry.answeredBy}`)}
          </p>
          {entry.status === "done" && entry.output !== undefined && <Markdown text={entry.output} />}
        </>
      )
    case "handled":
      return <p class="note">The message {entry.status === "failed" ? "was not answered" : "was cancelled"}</p>
    case "dropped":
      return <p class="note">A message was dropped: {entry.reason}</p>
    case "event":
      return (
        <Fold id={`${entry.position}`} class="aside" summary={`Event ${entry.name}`}>
          <Code text={pretty(entry.data ?? null)} />
        </Fold>
      )
    default:
      return <p class="note">Resumed</p>
  }
}

const DRAFT = { kind: "draft", key: "draft" } as const

const Drafted = ({ draft: { reasoning, text } }: { draft: Draft }) => (
  <div class="row draft" aria-busy={text !== "" || reasoning !== ""}>
    {reasoning && <p class="faint">{reasoning.slice(-400)}</p>}
    {text && <Markdown text={text} />}
  </div>
)

export const Conversation = ({ at, draft, selected, session, story: { hidden, rows } }: Props) => {
  const items = useMemo(() => [...rows, DRAFT], [rows])
  const target = useMemo(() => {
    if (at === undefined) return undefined
    const holder = rows.findIndex(
      (row) => row.position === at || (row.kind === "call" && row.call.ended?.position === at)
    )
    return holder === -1 ? rows.findLastIndex(({ position }) => position <= at) : holder
  }, [rows, at])

  const draw = (row: Row) => {
    if (row.kind === "turn") return <TurnRow session={session} turn={row.turn} />
    const isHidden = hidden.has(row.position)
    if (row.kind === "call")
      return <ToolCall call={row.call} isHidden={isHidden || hidden.has(row.call.ended?.position ?? -1)} />
    const shown = <EntryRow session={session} entry={row.entry} selected={selected} />
    return isHidden ? (
      <Fold id={`${row.key}.hidden`} class="aside hidden" summary={`Entry ${row.position} is hidden from the model`}>
        {shown}
      </Fold>
    ) : (
      shown
    )
  }

  return (
    <List<Row | typeof DRAFT>
      label="Conversation"
      items={items}
      keyOf={({ key }) => key}
      estimate={48}
      reveal={target}
      follows
    >
      {(row) => (row.kind === "draft" ? <Drafted draft={draft} /> : <div class="row">{draw(row)}</div>)}
    </List>
  )
}
