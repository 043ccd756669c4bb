/** A list of any length, of which only the rows in sight are in the document. */
import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from "@tanstack/virtual-core"
import type { ComponentChildren } from "preact"
import { useCallback, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks"

interface Props<A> {
  readonly label: string
  readonly items: ReadonlyArray<A>
  readonly keyOf: (item: A) => string
  /** The height of a usual row. */
  readonly estimate: number
  /** The row to bring into sight, whenever it becomes another. */
  readonly reveal?: number | undefined
  readonly align?: "auto" | "center"
  /** It starts at its end, and stays there as it grows, until it is scrolled. */
  readonly follows?: boolean
  readonly children: (item: A) => ComponentChildren
}

/** How near to its end a list counts as being there. */
const NEAR = 48

/** A list that is at its end stays there when something takes room from it. */
const keepingToEnd: typeof observeElementRect = (list, resized) =>
  observeElementRect(list, (rect) => {
    const { scrollHeight, scrollTop } = list.scrollElement!
    const wasAtEnd = list.scrollRect !== null && scrollHeight - scrollTop - list.scrollRect.height <= NEAR
    resized(rect)
    if (wasAtEnd) list.scrollToEnd()
  })

const Drawn = ({ draw }: { draw: () => ComponentChildren }) => <>{draw()}</>

/** A row that cannot be drawn says so, and takes no other with it. */
const Row = ({ draw }: { draw: () => ComponentChildren }) => {
  const [error]: [unknown, unknown] = useErrorBoundary()
  return error ? (
    <p class="failure">This cannot be shown: {error instanceof Error && error.message}</p>
  ) : (
    <Drawn draw={draw} />
  )
}

export const List = <A,>({
  align = "auto",
  children,
  estimate,
  follows = false,
  items,
  keyOf,
  label,
  reveal
}: Props<A>) => {
  const scroller = useRef<HTMLDivElement>(null)
  const [, redraw] = useState({})
  const options = {
    count: items.length,
    getItemKey: useCallback((index: number) => keyOf(items[index]!), [items]),
    getScrollElement: () => scroller.current,
    estimateSize: () => estimate,
    overscan: 8,
    anchorTo: follows ? "end" : "start",
    followOnAppend: follows,
    scrollEndThreshold: NEAR,
    scrollToFn: elementScroll,
    observeElementRect: follows ? keepingToEnd : observeElementRect,
    observeElementOffset,
    onChange: () => redraw({})
  } as const
  const [list] = useState(() => new Virtualizer<HTMLDivElement, HTMLDivElement>(options))
  list.setOptions(options)
  useLayoutEffect(() => list._didMount(), [])
  useLayoutEffect(() => list._willUpdate())
  useLayoutEffect(() => {
    if (reveal !== undefined && reveal >= 0) list.scrollToIndex(reveal, { align })
    else if (follows) list.scrollToEnd()
  }, [reveal])

  const jump = (event: KeyboardEvent) => {
    if (event.target !== scroller.current || (event.key !== "Home" && event.key !== "End")) return
    event.preventDefault()
    if (event.key === "End") list.scrollToEnd()
    else list.scrollToOffset(0)
  }

  return (
    <div class="list" ref={scroller} role="region" aria-label={label} tabIndex={0} onKeyDown={jump}>
      <div role="list" style={{ height: `${list.getTotalSize()}px` }}>
        {list.getVirtualItems().map(({ index, key, start }) => (
          <div
            key={key}
            role="listitem"
            aria-posinset={index + 1}
            aria-setsize={items.length}
            data-index={index}
            ref={list.measureElement}
            style={{ transform: `translateY(${start}px)` }}
          >
            <Row draw={() => children(items[index]!)} />
          </div>
        ))}
      </div>
    </div>
  )
}
