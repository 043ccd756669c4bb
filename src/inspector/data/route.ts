/** What is shown is in the address's fragment, so that any of it can be linked to. */
import { useEffect, useState } from "preact/hooks"

export interface Route {
  readonly session?: string | undefined
  /** A position on its tape. With none, the page follows the tape's end. */
  readonly at?: number | undefined
  readonly view?: "plugins" | undefined
}

export const linkTo = (route: Route) => {
  const given = Object.entries(route).flatMap(([name, value]) => (value === undefined ? [] : [[name, `${value}`]]))
  return `#${new URLSearchParams(given).toString()}`
}

export const go = (route: Route) => location.assign(linkTo(route))

/** For steps too small to be worth a place in the history. */
export const shift = (route: Route) => location.replace(linkTo(route))

const current = (): Route => {
  const fragment = new URLSearchParams(location.hash.slice(1))
  const at = fragment.get("at") ?? ""
  return {
    session: fragment.get("session") || undefined,
    at: /^\d{1,15}$/.test(at) ? Number(at) : undefined,
    view: fragment.get("view") === "plugins" ? "plugins" : undefined
  }
}

export const useRoute = () => {
  const [route, setRoute] = useState(current)
  useEffect(() => {
    const note = () => setRoute(current())
    addEventListener("hashchange", note)
    note()
    return () => removeEventListener("hashchange", note)
  }, [])
  return route
}
