import { useLayoutEffect } from "preact/hooks"

/** Single keys, which do nothing while something is being typed. Escape leaves the field. */
export const useKeys = (actions: Readonly<Record<string, () => void>>) =>
  useLayoutEffect(() => {
    const hear = (event: KeyboardEvent) => {
      const { target, key } = event
      if (event.ctrlKey || event.metaKey || event.altKey) return
      if (target instanceof HTMLElement && target.matches("input, textarea, select")) {
        if (key === "Escape") target.blur()
      } else if (Object.hasOwn(actions, key)) {
        event.preventDefault()
        actions[key]!()
      }
    }
    addEventListener("keydown", hear)
    return () => removeEventListener("keydown", hear)
  })

export const focusOn = (id: string) => document.getElementById(id)?.focus()
