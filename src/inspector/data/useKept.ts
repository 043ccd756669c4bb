import { useState } from "preact/hooks"

/** What the browser has no room for still outlasts a look at another session. */
const overflow = new Map<string, string>()

const read = (key: string) => overflow.get(key) ?? sessionStorage.getItem(key) ?? ""

const write = (key: string, text: string) => {
  overflow.delete(key)
  sessionStorage.removeItem(key)
  try {
    if (text !== "") sessionStorage.setItem(key, text)
  } catch {
    overflow.set(key, text)
  }
}

/** Text that outlasts a reload of this tab. `latest` is for code that has been waiting since its render. */
export const useKept = (name: string) => {
  const key = `capstan.${name}`
  const [, redraw] = useState({})
  return { text: read(key), latest: () => read(key), keep: (text: string) => (write(key, text), redraw({})) }
}
