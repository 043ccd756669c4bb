/** One session: its conversation, and beside it the turn and the model call that are selected. */
import { useMemo, useState } from "preact/hooks"
import { counted } from "../cli/render/text.ts"
import { Composer } from "./conversation/Composer.tsx"
import { Conversation } from "./conversation/Conversation.tsx"
import { dotted } from "./data/figures.ts"
import { shift } from "./data/route.ts"
import { useSpending } from "./data/spending.ts"
import { focusOf, storyOf } from "./data/story.ts"
import { focusOn, useKeys } from "./data/useKeys.ts"
import { useTape } from "./data/useTape.ts"
import { Chart } from "./details/Chart.tsx"
import { Request } from "./details/Request.tsx"
import { Total } from "./details/Total.tsx"
import { Waterfall } from "./details/Waterfall.tsx"
import { Folds } from "./parts/Fold.tsx"

interface Props {
  readonly session: string
  readonly at: number | undefined
  readonly readOnly: string | undefined
}

const OF_A_CHILD = "This session is a child's. It is answered and carried on through its parent."

export const Session = ({ at, readOnly, session }: Props) => {
  const { draft, entries, failure } = useTape(session)
  const [folds] = useState(() => new Map<string, boolean>())
  const [isWide, setIsWide] = useState(false)
  const story = useMemo(() => storyOf(entries ?? []), [entries])
  const { call, turn } = useMemo(() => focusOf(story, at), [story, at])
  const expenses = useSpending(entries)
  const { modelCalls, turns } = story
  const [length, last] = [entries?.length ?? 0, turns.at(-1)]

  const select = (position: number | undefined) => position !== undefined && shift({ session, at: position })
  const here = call?.position ?? turn?.start.position ?? 0
  useKeys({
    j: () => select(modelCalls.find(({ position }) => position > here)?.position),
    k: () => select(modelCalls.findLast(({ position }) => position < here)?.position),
    J: () => select(turn && turns[turn.number]?.start.position),
    K: () => select(turn && turns[turn.number - 2]?.start.position),
    l: () => shift({ session }),
    d: () => setIsWide(!isWide),
    m: () => focusOn("message")
  })

  return (
    <Folds.Provider value={folds}>
      <main class="session" data-wide={isWide} aria-busy={entries === undefined}>
        <header class="bar">
          <a class="back" href="#">
            ← Sessions
          </a>
          <h1>{session}</h1>
          <span class="brief">
            {entries ? dotted(counted(turns.length, "turn"), counted(length, "entry")) : "Loading…"}
            {expenses.length > 0 && " · "}
            <Total expenses={expenses} />
          </span>
          {failure && (
            <span class="failure" role="alert">
              {failure.message}
            </span>
          )}
          {at !== undefined && (
            <button type="button" onClick={() => shift({ session })}>
              Follow the latest
            </button>
          )}
          <button type="button" aria-pressed={isWide} onClick={() => setIsWide(!isWide)}>
            Details only
          </button>
        </header>
        <div class="talk">
          {length > 0 ? (
            <Conversation session={session} story={story} draft={draft} at={at} selected={call} />
          ) : (
            <p class="empty">{entries && "Nothing has been said in this session."}</p>
          )}
          <Composer
            session={session}
            length={length}
            isRunning={last !== undefined && last.end === undefined}
            readOnly={readOnly ?? (last?.start.parent && OF_A_CHILD)}
          />
        </div>
        <aside class="details" aria-label="Details">
          <Chart story={story} selected={call} onSelect={select} />
          {turn && <Waterfall session={session} turn={turn} expenses={expenses} selected={call} />}
          {call ? (
            <Request session={session} call={call} length={call === modelCalls.at(-1) ? length : 0} />
          ) : (
            <p class="empty">Each model call's request is shown here.</p>
          )}
        </aside>
      </main>
    </Folds.Provider>
  )
}
