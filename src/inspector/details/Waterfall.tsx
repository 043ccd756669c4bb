import { useMemo } from "preact/hooks"
import { dotted, duration, tokens } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import type { ModelCall, Turn } from "../data/story.ts"
import { List } from "../parts/List.tsx"
import { Badge } from "../parts/Text.tsx"
import { scaleOf, spansOf } from "./spans.ts"

const ROW = 22

interface Props {
  readonly session: string
  readonly turn: Turn
  readonly selected: ModelCall | undefined
}

/** Of the turn's own model calls. With one unknown, so is the total. */
const usageOf = ({ entries }: Turn) => {
  const usages = entries.flatMap((entry) => (entry.kind === "model_call" && !entry.error ? entry.usage : []))
  const sum = (field: "inputTokens" | "outputTokens") =>
    usages.some((usage) => usage[field] === null) ? null : usages.reduce((total, usage) => total + usage[field]!, 0)
  return { inputTokens: sum("inputTokens"), outputTokens: sum("outputTokens") }
}

export const Waterfall = ({ selected, session, turn }: Props) => {
  const spans = useMemo(() => spansOf(turn, session), [turn])
  const { first, isShortened, place, total } = useMemo(() => scaleOf(turn, spans), [spans])
  const usage = useMemo(() => usageOf(turn), [turn])
  const current = spans.findIndex(({ kind, position }) => kind === "model" && position === selected?.position)
  const status = turn.end?.status ?? "unfinished"
  return (
    <section class="waterfall">
      <header>
        <h2>Turn {turn.number}</h2>
        <Badge tone={status}>{status}</Badge>
        <span class="figure">{dotted(isShortened && "pauses drawn short", duration(total), tokens(usage))}</span>
      </header>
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
              title={`Began ${duration(span.from - first)} into the turn`}
              data-kind={span.hasFailed ? "failed" : span.kind}
              aria-current={span === spans[current]}
            >
              <span class={span.isNested ? "name nested" : "name"}>{span.label}</span>
              <span class="track">
                <i
                  style={{ left: `${100 * place(span.from)}%`, width: `${100 * (place(span.to) - place(span.from))}%` }}
                />
              </span>
              <span class="figure">{span.isOpen ? "…" : duration(span.to - span.from)}</span>
              <span class="figure">{span.detail}</span>
            </a>
          )}
        </List>
      </div>
    </section>
  )
}
