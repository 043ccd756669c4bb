/** A model's reply, and what is wrong with it if it is not a whole answer. */
import type { AssistantMessage } from "../../core/Message.ts"
import type { Flaw } from "../data/story.ts"
import { briefly } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { Markdown } from "../parts/Markdown.tsx"
import { Badge } from "../parts/Text.tsx"

const FLAWS: Record<Flaw, string> = {
  "cut off": "The output limit ended this reply.",
  interrupted: "The turn was stopped during this reply.",
  refused: "The model or its provider refused to go on.",
  stopped: "The provider ended this reply for an unusual reason, so it may not be whole.",
  empty: "The model gave no answer and made no call."
}

interface Props {
  readonly id: string
  readonly content: AssistantMessage["content"]
  readonly flaw: Flaw | undefined
}

export const Reply = ({ content, flaw, id }: Props) => (
  <div class="reply">
    {content.map((part, index) => {
      if (part.type === "tool_call" || part.text.trim() === "") return null
      if (part.type === "text") return <Markdown text={part.text} />
      const summary = ["Reasoning", <span class="brief">{briefly(part.text)}</span>]
      return (
        <Fold id={`${id}.${index}`} class="aside" summary={summary}>
          <Markdown text={part.text} />
        </Fold>
      )
    })}
    {flaw && (
      <p class="note">
        <Badge tone="waiting">{flaw}</Badge> {FLAWS[flaw]}
      </p>
    )}
  </div>
)
