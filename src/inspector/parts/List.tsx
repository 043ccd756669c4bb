/** A list of any length, of which only the rows in sight are in the document. */
import { elementScroll, observeElementOffset, observeElementRect, Virtualizer } from "@tanstack/virtual-core"
import type { ComponentChildren } from "preact"
import { useCallback, useErrorBoundary, useLayoutEffect, useRef, useState } from "preact/hooks"
import { useFollowing } from "./useFollowing.ts"

interface Props<A> {
  readonly label: string
  readonly items: ReadonlyArray<A>
  readonly keyOf: (item: A) => string
  /** The height of a usual row. */
  readonly estimate: number
  /** The row to bring into sight, whenever it becomes another. */
  readonly reveal?: number | undefined
  /** When this becomes another, that row or the end is brought into sight again. */
  readonly again?: unknown
  readonly align?: "auto" | "center"
  /** It starts at its end, and stays there as it grows, until it is scrolled back. */
  readonly follows?: boolean
  readonly children: (item: A) => ComponentChildren
}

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
  again,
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
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => redraw({})
  } as const
  const [list] = useState(() => new Virtualizer<HTMLDivElement, HTMLDivElement>(options))
  list.setOptions(options)
  useLayoutEffect(() => list._didMount(), [])
  useLayoutEffect(() => list._willUpdate())
  const { follow, leave, onScroll } = useFollowing(scroller, follows)
  useLayoutEffect(() => {
    if (reveal !== undefined && reveal >= 0) list.scrollToIndex(reveal, { align, onSettled: leave() })
    else if (follows) {
      list.cancelScroll()
      follow()
    }
  }, [reveal, again])

  const jump = (event: KeyboardEvent) => {
    if (event.target !== scroller.current || (event.key !== "Home" && event.key !== "End")) return
    event.preventDefault()
    if (event.key === "End") list.scrollToEnd({ onSettled: leave() })
    else list.scrollToOffset(0, { onSettled: leave() })
  }

  return (
    <div class="list" ref={scroller} role="region" aria-label={label} tabIndex={0} onKeyDown={jump} onScroll={onScroll}>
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
