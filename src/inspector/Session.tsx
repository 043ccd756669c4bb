/** One session: its conversation, and beside it the turn and the model call that are selected. */
import { useLayoutEffect, useMemo, useState } from "preact/hooks"
import { counted } from "../builtin/wording.ts"
import { Composer } from "./conversation/Composer.tsx"
import { Conversation } from "./conversation/Conversation.tsx"
import { dotted } from "./data/figures.ts"
import { type Route, shift } from "./data/route.ts"
import { useSpending } from "./data/spending.ts"
import { focusOf, storyOf } from "./data/story.ts"
import { targetOf } from "./data/target.ts"
import { focusOn, useKeys } from "./data/useKeys.ts"
import { SessionStatus, useQueue } from "./data/useQueue.ts"
import { useTape } from "./data/useTape.ts"
import { Chart } from "./details/Chart.tsx"
import { Request } from "./details/Request.tsx"
import { Total } from "./details/Total.tsx"
import { Waterfall } from "./details/Waterfall.tsx"
import { Folds } from "./parts/Fold.tsx"

interface Props {
  readonly session: string
  readonly route: Route
  /** The page has just made the id up, so it is no fault that the store does not have it. */
  readonly isNew: boolean
  readonly readOnly: string | undefined
}

const OF_A_CHILD = "This session is a child's. It is answered and carried on through its parent."

/** The styles have room here for the conversation or for the details, and not for both. */
const NARROW = "(width < 1100px)"

export const Session = ({ isNew, readOnly, route, session }: Props) => {
  const { draft, entries, failure, retry } = useTape(session)
  const [folds] = useState(() => new Map<string, boolean>())
  const [isWide, setIsWide] = useState(false)
  const story = useMemo(() => storyOf(entries ?? []), [entries])
  const target = useMemo(() => targetOf(entries ?? [], story, route), [story, route])
  const { call, turn } = useMemo(() => focusOf(story, target.at), [story, target])
  const expenses = useSpending(entries)
  const { modelCalls, turns } = story
  const [length, last] = [entries?.length ?? 0, turns.at(-1)]
  const queue = useQueue(session, length)

  // Whichever side holds what the address names comes into sight.
  const named = story.rows[target.row ?? -1]
  const isStep = target.at !== undefined && target.at === call?.position
  useLayoutEffect(() => {
    const isNarrow = matchMedia(NARROW).matches
    if (isNarrow && isStep && !isWide) document.querySelector(".request")?.scrollIntoView({ block: "nearest" })
    if (isNarrow) setIsWide(isStep)
    else if (named?.kind === "call") setIsWide(false)
  }, [route, named?.key])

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
      <SessionStatus.Provider value={queue.failure ? undefined : queue.value?.status}>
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
            {(route.at ?? route.call) !== undefined && (
              <button type="button" class="follow" onClick={() => shift({ session })}>
                Follow the latest
              </button>
            )}
            <button type="button" onClick={() => setIsWide(!isWide)}>
              {isWide ? "Conversation" : "Details only"}
            </button>
          </header>
          <div class="talk">
            {target.missing && (
              <p class="missing" role="alert">
                {target.missing}
              </p>
            )}
            {length > 0 ? (
              <Conversation
                session={session}
                story={story}
                draft={draft}
                route={route}
                target={target}
                selected={call}
              />
            ) : (
              <p class="empty">
                {entries &&
                  (isNew
                    ? "Nothing has been said in this session."
                    : `No session “${session}” has been recorded in this namespace.${readOnly === undefined ? " A message sent here begins it." : ""}`)}
              </p>
            )}
            <Composer
              session={session}
              length={length}
              begun={last?.start.key}
              queue={queue}
              retry={retry}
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
      </SessionStatus.Provider>
    </Folds.Provider>
  )
}
