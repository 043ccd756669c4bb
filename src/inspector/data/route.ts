/** What is shown is in the address's fragment, so that any of it can be linked to. */
import { useEffect, useState } from "preact/hooks"

const VIEWS = ["waiting", "evals", "plugins"] as const

export interface Route {
  readonly session?: string | undefined
  /** A position on its tape, or `NaN` if the address has something else there. With none, the page follows the tape's end. */
  readonly at?: number | undefined
  /** In place of a position: a call's id, or the approval's id or event's name that the call waits for. */
  readonly call?: string | undefined
  readonly view?: (typeof VIEWS)[number] | undefined
  readonly eval?: string | undefined
}

export const linkTo = (route: Route) => {
  const given = Object.entries(route).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]))
  return `#${new URLSearchParams(given).toString()}`
}

/** A browser tells of no change when the address stays as it is, but what it names should still come into sight. */
const repeatIfHere = (link: string) => link === location.hash && dispatchEvent(new HashChangeEvent("hashchange"))

export const go = (route: Route) => {
  if (!repeatIfHere(linkTo(route))) location.assign(linkTo(route))
}

/** For steps too small to be worth a place in the history. */
export const shift = (route: Route) => {
  if (!repeatIfHere(linkTo(route))) location.replace(linkTo(route))
}

const current = (): Route => {
  const fragment = new URLSearchParams(location.hash.slice(1))
  const field = (name: keyof Route) => fragment.get(name) || undefined
  const at = field("at")
  return {
    session: field("session"),
    at: at === undefined ? undefined : /^\d{1,15}$/.test(at) ? Number(at) : NaN,
    call: field("call"),
    view: VIEWS.find((view) => view === field("view")),
    eval: field("eval")
  }
}

/** The route is a new object each time that it is asked for, even if it is the same. */
export const useRoute = () => {
  const [route, setRoute] = useState(current)
  useEffect(() => {
    const stop = new AbortController()
    const note = () => setRoute(current())
    const click = ({ target }: Event) =>
      target instanceof Element && repeatIfHere(target.closest("a")?.getAttribute("href") ?? "#")
    addEventListener("hashchange", note, { signal: stop.signal })
    addEventListener("click", click, { signal: stop.signal })
    note()
    return () => stop.abort()
  }, [])
  return route
}
