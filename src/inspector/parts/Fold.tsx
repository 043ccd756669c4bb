import { type ComponentChildren, createContext } from "preact"
import { useContext, useState } from "preact/hooks"

/** What has been opened or closed. A row forgets its own state when it is scrolled out of sight. */
export const Folds = createContext(new Map<string, boolean>())

interface Props {
  readonly id: string
  readonly class?: string
  readonly startsOpen?: boolean
  readonly summary: ComponentChildren
  readonly children: ComponentChildren
}

export const Fold = ({ children, class: kind = "", id, startsOpen = false, summary }: Props) => {
  const folds = useContext(Folds)
  const [, redraw] = useState({})
  const isOpen = folds.get(id) ?? startsOpen
  const toggle = () => (folds.set(id, !isOpen), redraw({}))
  return (
    <div class={`fold ${kind}`}>
      <button type="button" class="summary" aria-expanded={isOpen} onClick={toggle}>
        {summary}
      </button>
      {isOpen && <div class="folded">{children}</div>}
    </div>
  )
}
