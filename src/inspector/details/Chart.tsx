/** The size of each step's context, and the share of it that came from the provider's cache. */
import { useMemo, useState } from "preact/hooks"
import { cachedShare, count, dotted, exactTokens, percent } from "../data/figures.ts"
import type { ModelCall, Story } from "../data/story.ts"

/** With more steps than this, a bar stands for several, and shows the one that the cache helped least. */
const MOST_BARS = 240

/** A few steps do not fill the width. */
const LEAST_BARS = 12

const sizeOf = ({ estimatedTokens, usage }: ModelCall) => usage.inputTokens ?? estimatedTokens ?? 0

const uncached = (step: ModelCall) => sizeOf(step) * (1 - cachedShare(step.usage))

const describe = (step: ModelCall) =>
  step.usage.inputTokens === null
    ? `about ${count(sizeOf(step))} tokens, by estimate`
    : dotted(`${count(sizeOf(step))} tokens`, `${percent(cachedShare(step.usage))} cached`)

const plot = ({ anchors, modelCalls }: Story) => {
  const steps = modelCalls.filter(({ error, purpose, unsent }) => !error && !purpose && !unsent)
  const each = Math.max(1, Math.ceil(steps.length / MOST_BARS))
  const bars = Array.from({ length: Math.ceil(steps.length / each) }, (_, index) =>
    steps.slice(index * each, (index + 1) * each).reduce((a, b) => (uncached(b) >= uncached(a) ? b : a))
  )
  const top = Math.max(1, ...bars.map(sizeOf))
  const gap = bars.length > 100 ? 0 : 0.1
  const path = (height: (step: ModelCall) => number) =>
    bars.map((step, x) => `M${x + gap} 1v${-height(step) / top}h${1 - 2 * gap}V1z`).join("")
  const cuts = new Set(anchors.map((anchor) => bars.findIndex(({ position }) => position > anchor.position)))
  return {
    steps,
    each,
    top,
    bars,
    width: Math.max(LEAST_BARS, bars.length),
    whole: path(sizeOf),
    cached: path((step) => sizeOf(step) * cachedShare(step.usage)),
    share: bars.map((step, x) => `${x + 0.5},${1 - cachedShare(step.usage)}`).join(" "),
    cuts: [...cuts].flatMap((x) => (x > 0 ? `M${x} 0V1` : [])).join("")
  }
}

interface Props {
  readonly story: Story
  readonly selected: ModelCall | undefined
  readonly onSelect: (position: number) => void
}

export const Chart = ({ onSelect, selected, story }: Props) => {
  const { bars, cached, cuts, each, share, steps, top, whole, width } = useMemo(() => plot(story), [story])
  const [pointed, setPointed] = useState<ModelCall>()
  const index = Math.max(
    0,
    steps.findLastIndex(({ position }) => position <= (selected?.position ?? Infinity))
  )
  const current = steps[index]
  if (current === undefined) return null
  const shown = pointed ?? current

  const under = ({ clientX, currentTarget }: { clientX: number; currentTarget: Element }) => {
    const box = currentTarget.getBoundingClientRect()
    return bars[Math.floor(((clientX - box.left) / box.width) * width)]
  }
  const onKeyDown = (event: KeyboardEvent) => {
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: steps.length - 1 }[event.key]
    if (to === undefined) return
    event.preventDefault()
    onSelect((steps[to] ?? current).position)
  }

  return (
    <section class="chart">
      <header>
        <h2>Context</h2>
        <span class="legend">
          <i class="cached" /> cached <i class="fresh" /> new <i class="share" /> cached share
        </span>
        <span class="figure" title={exactTokens(shown.usage)}>
          {dotted(`#${shown.position}`, describe(shown))}
        </span>
      </header>
      <div class="plot">
        <div class="axis">
          <span>{count(top)}</span>
          <span>0</span>
        </div>
        <div
          class="bars"
          role="slider"
          tabIndex={0}
          aria-label="Context size, step by step"
          aria-valuemin={1}
          aria-valuemax={steps.length}
          aria-valuenow={index + 1}
          aria-valuetext={`Step ${index + 1}: ${describe(current)}`}
          onKeyDown={onKeyDown}
          onClick={(event) => onSelect((under(event) ?? current).position)}
          onMouseMove={(event) => setPointed(under(event))}
          onMouseLeave={() => setPointed(undefined)}
        >
          <svg viewBox={`0 0 ${width} 1`} preserveAspectRatio="none" aria-hidden="true">
            <rect class="current" x={Math.floor(index / each)} y={-0.06} width={1} height={1.12} />
            <path class="fresh" d={whole} />
            <path class="cached" d={cached} />
            <path class="cuts" d={cuts} />
            <polyline class="share" points={share} />
          </svg>
        </div>
        <div class="axis">
          <span>100%</span>
          <span>0</span>
        </div>
      </div>
    </section>
  )
}
