import type { ComponentChildren } from "preact"
import type { Failure } from "../data/api.ts"

interface Props {
  readonly title: string
  readonly about: string
  readonly failure?: Failure | undefined
  /** What stands at the end of the bar. */
  readonly controls?: ComponentChildren
  readonly children: ComponentChildren
}

/** A view that is about no single session. */
export const Page = ({ about, children, controls, failure, title }: Props) => (
  <main class="page">
    <header class="bar">
      <a class="back" href="#">
        ← Sessions
      </a>
      <h1>{title}</h1>
      <span class="brief">{about}</span>
      {controls}
    </header>
    <div class="sheet" role="region" aria-label={title} tabIndex={0}>
      {failure && (
        <p class="failure" role="alert">
          {failure.message}
        </p>
      )}
      {children}
    </div>
  </main>
)
