/** The list of sessions. It is asked for again every two seconds, since any process may be writing. */
import { useState } from "preact/hooks"
import type { SessionSummary } from "../builtin/http/Api.ts"
import { get } from "./data/api.ts"
import { ago, dotted, tokens } from "./data/figures.ts"
import { linkTo } from "./data/route.ts"
import { useLoad } from "./data/useLoad.ts"
import { Badge } from "./parts/Text.tsx"

const PAGE = 50

const load = async (q: string, pages: number, signal: AbortSignal) => {
  const lists = await Promise.all(
    Array.from({ length: pages }, (_, page) => get("sessions", { q, offset: page * PAGE, limit: PAGE }, signal))
  )
  const sessions = new Map(lists.flatMap((list) => list.sessions).map((each) => [each.session, each]))
  return { sessions: [...sessions.values()], total: lists[0]!.total }
}

interface Listed {
  readonly summary: SessionSummary
  readonly hit: { readonly position: number; readonly snippet: string } | undefined
  readonly isOpen: boolean
}

const Item = ({ hit, isOpen, summary: { queued, session, status, title, updatedAt, usage } }: Listed) => (
  <a href={linkTo({ session, at: hit?.position })} aria-current={isOpen}>
    <span class="line">
      <b>{session}</b>
      {status !== "idle" && <Badge tone={status}>{status}</Badge>}
    </span>
    <span class={hit ? "title hit" : "title"}>{hit?.snippet ?? title}</span>
    <span class="figure" title="The session's own tokens, without its children's">
      {dotted(ago(updatedAt), usage && tokens(usage), queued > 0 && `${queued} queued`)}
    </span>
  </a>
)

/** The arrow keys go from the search field through the list. */
const walk = (event: KeyboardEvent & { currentTarget: HTMLElement }) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key]
  if (by === undefined) return
  event.preventDefault()
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("input, li a")]
  stops[stops.findIndex((stop) => stop === document.activeElement) + by]?.focus()
}

export const Sessions = ({ open }: { open: string | undefined }) => {
  const [query, setQuery] = useState("")
  const [pages, setPages] = useState(1)
  const q = query.trim()
  const after = q === "" ? 0 : 200
  const { failure, value } = useLoad((signal) => load(q, pages, signal), [q, pages], { after, every: 2000 })
  const found = useLoad(async (signal) => (q ? (await get("search", { q, limit: 200 }, signal)).hits : []), [q], {
    after
  })
  return (
    <div class="sessions" onKeyDown={walk}>
      <input
        id="search"
        type="search"
        aria-label="Search sessions"
        placeholder="Search sessions"
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
      {failure && (
        <p class="failure" role="alert">
          {failure.message}
        </p>
      )}
      <ul aria-label="Sessions">
        {value?.sessions.map((summary) => (
          <li key={summary.session}>
            <Item
              summary={summary}
              hit={found.value?.find(({ session }) => session === summary.session)}
              isOpen={summary.session === open}
            />
          </li>
        ))}
        {value?.total === 0 && (
          <li class="empty">{q ? "No session has all of those words." : "There are no sessions yet."}</li>
        )}
        {value && value.total > pages * PAGE && (
          <li>
            <button type="button" class="more" onClick={() => setPages(pages + 1)}>
              Show more of {value.total}
            </button>
          </li>
        )}
      </ul>
    </div>
  )
}
