import { useContext, useMemo, useState } from "preact/hooks"
import { dotted, duration } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import type { Expense } from "../data/spending.ts"
import type { ModelCall, Turn } from "../data/story.ts"
import { SessionStatus, useTrueStatus } from "../data/useQueue.ts"
import { List } from "../parts/List.tsx"
import { Badge } from "../parts/Text.tsx"
import { scaleOf, slowestOf, spansOf } from "./spans.ts"
import { Total } from "./Total.tsx"

const ROW = 22

/** Up to this many rows need no more room than the waterfall always has. */
const FEW = 4

interface Props {
  readonly session: string
  readonly turn: Turn
  /** The whole session's. */
  readonly expenses: ReadonlyArray<Expense>
  readonly selected: ModelCall | undefined
}

export const Waterfall = ({ expenses, selected, session, turn }: Props) => {
  const [isTall, setIsTall] = useState(false)
  const spans = useMemo(() => spansOf(turn, session), [turn])
  const { first, isShortened, place, total } = useMemo(() => scaleOf(turn, spans), [spans])
  const slowest = useMemo(() => slowestOf(spans), [spans])
  const own = useMemo(
    () =>
      expenses.filter(({ position }) => position >= turn.start.position && position <= turn.entries.at(-1)!.position),
    [expenses, turn]
  )
  const current = spans.findIndex(({ kind, position }) => kind === "model" && position === selected?.position)
  const [going, truly] = [useContext(SessionStatus), useTrueStatus()]
  // The session may be said to be idle for a moment after its turn has begun.
  const status = turn.end?.status ?? (going === "idle" || going === "failed" ? undefined : going)
  return (
    <section class="waterfall" data-tall={isTall}>
      <header>
        <h2>Turn {turn.number}</h2>
        {status && <Badge tone={status}>{status}</Badge>}
        <span class="brief">
          {dotted(total !== undefined && duration(total), slowest && `slowest: ${slowest.label}`)}
        </span>
        {spans.length > FEW && (
          <button type="button" aria-pressed={isTall} onClick={() => setIsTall(!isTall)}>
            Expand
          </button>
        )}
      </header>
      <p class="facts">
        <Total expenses={own} isExact />
        {isShortened && <span class="shortened">pauses drawn short</span>}
      </p>
      <div class="spans" style={{ height: `${spans.length * ROW}px` }}>
        <List
          key={turn.number}
          label="Waterfall"
          items={spans}
          keyOf={({ key }) => key}
          estimate={ROW}
          reveal={current}
        >
          {(span) => (
            <a
              class="span"
              href={linkTo(span.link)}
              title={dotted(
                span.label,
                span.stretches[0] && `began ${duration(span.stretches[0].from - first)} into the turn`,
                span.more
              )}
              data-kind={span.hasFailed ? "failed" : span.kind}
              aria-current={span === spans[current]}
            >
              <span class={span.isNested ? "name nested" : "name"}>
                <span>{span.label}</span>
                {span === slowest && <em>slowest</em>}
              </span>
              <span class="track">
                {span.stretches.map(({ from, to }) => (
                  <i style={{ left: `${100 * place(from)}%`, width: `${100 * (place(to) - place(from))}%` }} />
                ))}
              </span>
              <span class="figure">{span.ms === undefined ? "…" : duration(span.ms)}</span>
              <span class="figure">{truly(span.detail)}</span>
            </a>
          )}
        </List>
      </div>
    </section>
  )
}
