/** A session as a conversation. */
import { useMemo } from "preact/hooks"
import type { EntryOf } from "../../tape/Entry.ts"
import { CUT_OFF, isRewind } from "../../tape/turns.ts"
import { dotted, moment } from "../data/figures.ts"
import { linkTo, type Route } from "../data/route.ts"
import type { ModelCall, Row, Story, Turn } from "../data/story.ts"
import type { Target } from "../data/target.ts"
import type { Draft } from "../data/useTape.ts"
import { pretty } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { List } from "../parts/List.tsx"
import { Markdown } from "../parts/Markdown.tsx"
import { Badge, Code, Said, Typed } from "../parts/Text.tsx"
import { Handoff, Rewind } from "./Changes.tsx"
import { Ending } from "./Ending.tsx"
import { Reply } from "./Reply.tsx"
import { Replaced, Step } from "./Step.tsx"
import { ToolCall } from "./ToolCall.tsx"

interface Props {
  readonly session: string
  readonly story: Story
  readonly draft: Draft
  readonly route: Route
  readonly target: Target
  readonly selected: ModelCall | undefined
}

const TurnRow = ({
  isRewound,
  session,
  turn: { number, start }
}: {
  session: string
  turn: Turn
  isRewound: boolean
}) => (
  <div class="turn">
    <a href={linkTo({ session, at: start.position })}>Turn {number}</a>
    {isRewound && <Badge>rewound</Badge>}
    <span>{dotted([...(start.handedFrom ?? []), start.agent].join(" → "), moment(start.at))}</span>
    {start.parent && (
      <a href={linkTo({ session: start.parent.session, call: start.parent.callId })}>↑ Open the parent</a>
    )}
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

/** The sources of the messages with which Capstan itself speaks to a model. */
const NOTES = new Set<string | undefined>([CUT_OFF, "handoff", "rewind"])

type EntryProps = Pick<Props, "session" | "selected" | "story"> & { row: Extract<Row, { kind: "entry" }> }

const EntryRow = ({ row: { entry, flaw, key }, selected, session, story }: EntryProps) => {
  switch (entry.kind) {
    case "message": {
      if (entry.message.role === "assistant") return <Reply id={key} content={entry.message.content} flaw={flaw} />
      const said = <Said content={entry.message.content}>{(text) => <Typed text={text} />}</Said>
      return NOTES.has(entry.source) ? (
        <Fold id={key} class="aside" summary={`A note to the model about the ${entry.source}`}>
          {said}
        </Fold>
      ) : (
        <div class="said">
          {entry.source && <Badge>{entry.source}</Badge>}
          <Replaced what="prompt" by={entry.replacedBy} />
          {said}
        </div>
      )
    }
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
      return entry.handedTo === undefined ? (
        <Ending entry={entry} story={story} />
      ) : (
        <Handoff entry={entry} story={story} />
      )
    case "handled":
      return <p class="note">The message {entry.status === "failed" ? "was not answered" : "was cancelled"}</p>
    case "dropped":
      return <p class="note">A message was dropped: {entry.reason}</p>
    case "event":
      if (isRewind(entry)) return <Rewind session={session} entry={entry} story={story} />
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

export const Conversation = ({ draft, route, selected, session, story, target }: Props) => {
  const { hidden, isRewound, rows } = story
  const items = useMemo(() => [...rows, DRAFT], [rows])
  const named = target.isExact ? rows[target.row!] : undefined
  // A step has a mark of its own, which stays while its turn is shown.
  const marked = named?.kind === "entry" && named.entry.kind === "model_call" ? undefined : named

  const draw = (row: Row) => {
    if (row.kind === "turn") return <TurnRow session={session} turn={row.turn} isRewound={isRewound(row.position)} />
    const isHidden = hidden.has(row.position)
    if (row.kind === "call")
      return <ToolCall call={row.call} isHidden={isHidden || hidden.has(row.call.ended?.position ?? -1)} />
    const shown = <EntryRow session={session} row={row} story={story} selected={selected} />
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
      reveal={target.row}
      again={route}
      align={marked?.kind === "call" ? "center" : "auto"}
      follows
    >
      {(row) =>
        row.kind === "draft" ? (
          <Drafted draft={draft} />
        ) : (
          <div class="row" aria-current={row === marked} data-rewound={isRewound(row.position)}>
            {draw(row)}
          </div>
        )
      }
    </List>
  )
}
