/** A model call in the conversation, and the mark on whatever a plugin has replaced. */
import { costsOf, waitedMs, workedMs } from "../../tape/report/steps.ts"
import { cachedShare, costs, dotted, duration, exactTokens, percent, tokens } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import type { ModelCall } from "../data/story.ts"
import { Badge } from "../parts/Text.tsx"

export const Replaced = ({ by, what }: { what?: string; by: ReadonlyArray<string> | undefined }) =>
  by ? <Badge tone="rewritten">{`${what ? `${what} ` : ""}replaced by ${by.join(", ")}`}</Badge> : null

/** A step's tokens are those of its last attempt, and its cost is that of all. */
export const costOfStep = (call: ModelCall) => {
  const parts = costsOf(call)
  return parts.length > 1 ? `${costs(parts)} for ${parts.length} attempts` : costs(parts)
}

export const Step = ({ entry, isSelected, session }: { session: string; entry: ModelCall; isSelected: boolean }) => {
  const { answeredBy, error, position, purpose, replacedBy, rewrite, unsent, usage } = entry
  const [share, waited] = [cachedShare(usage), waitedMs(entry)]
  return (
    <>
      <a class="step" href={linkTo({ session, at: position })} aria-current={isSelected} title={exactTokens(usage)}>
        <b>{`${purpose ?? "model"} #${position}`}</b>
        {dotted(
          duration(workedMs(entry)),
          unsent && "not sent",
          tokens(usage),
          share > 0 && `${percent(share)} cached`,
          costOfStep(entry)
        )}
        {waited > 0 && <Badge tone="waiting">waited {duration(waited)} to retry</Badge>}
        {rewrite && <Badge tone="rewritten">rewritten</Badge>}
        {answeredBy && <Badge tone="rewritten">answered by {answeredBy}</Badge>}
        <Replaced what="reply" by={replacedBy} />
      </a>
      {error && <p class="note failure">{error.message}</p>}
    </>
  )
}
