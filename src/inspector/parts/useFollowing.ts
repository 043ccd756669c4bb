/** Keeps a scrolling element at its end as it grows or loses room, until a person scrolls it back. */
import type { RefObject } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"

/** How near to its end an element that is scrolled down counts as being there. */
const NEAR = 48

/** Scroll positions are rounded. */
const SLACK = 2

const below = ({ clientHeight, scrollHeight, scrollTop }: HTMLElement) => scrollHeight - scrollTop - clientHeight

export const useFollowing = (scroller: RefObject<HTMLElement | null>, isEnabled: boolean) => {
  const state = useRef({ isFollowing: false, isRevealing: false, top: 0 }).current
  const keep = () => {
    const element = scroller.current
    if (!isEnabled || !state.isFollowing || element === null) return
    element.scrollTop = element.scrollHeight
    state.top = element.scrollTop
  }
  useLayoutEffect(keep)
  useLayoutEffect(() => {
    const observer = new ResizeObserver(keep)
    observer.observe(scroller.current!)
    return () => observer.disconnect()
  }, [])

  return {
    follow: () => {
      Object.assign(state, { isFollowing: true, isRevealing: false })
      keep()
    },
    /** Lets code scroll elsewhere. It gives what to call afterwards, which follows again if the end is in sight. */
    leave: () => {
      Object.assign(state, { isFollowing: false, isRevealing: true })
      return (hasArrived: boolean) => {
        state.isRevealing = false
        if (hasArrived && scroller.current) state.isFollowing = below(scroller.current) <= SLACK
      }
    },
    onScroll: ({ currentTarget: element }: { currentTarget: HTMLElement }) => {
      const moved = element.scrollTop - state.top
      state.top = element.scrollTop
      if (moved < 0 && below(element) > SLACK) state.isFollowing = false
      else if (moved > 0 && below(element) <= NEAR && !state.isRevealing) state.isFollowing = true
    }
  }
}
