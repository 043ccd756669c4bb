/** One call, from what the model wrote to its result. */
import { counted } from "../../builtin/wording.ts"
import { type CallRecord, finalArguments, verdictsOn } from "../../tape/report/calls.ts"
import { hasSpent } from "../../tape/report/steps.ts"
import { costs, dotted, duration, exactTokens, lengthOf, tokens } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import { useTrueStatus } from "../data/useQueue.ts"
import { Arguments, briefly, parsed, pretty, Verdicts } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { Badge, Between, Code, Diff, isDiff, Said } from "../parts/Text.tsx"
import { Replaced } from "./Step.tsx"

export const statusOf = ({ asks, children, ended, started }: CallRecord) => {
  if (ended) return ended.status
  const isAsking = asks.some(({ answer }) => !answer) || children.at(-1)?.end?.status === "waiting"
  return isAsking ? "waiting" : started ? "running" : "pending"
}

const Ask = ({ ask: { answer, request } }: { ask: CallRecord["asks"][number] }) => {
  if (request.waitsFor !== undefined) {
    const fate =
      answer && `${answer.approved ? "The event came" : "The time was up"} after ${duration(answer.at - request.at)}`
    return <p class="faint">{dotted(request.reason, fate, answer?.reply)}</p>
  }
  const by =
    answer?.by === undefined ? "" : ` by ${typeof answer.by === "string" ? answer.by : JSON.stringify(answer.by)}`
  const fate = answer && `${answer.approved ? "Approved" : "Denied"}${by} after ${duration(answer.at - request.at)}`
  return <p class="faint">{dotted(`Asked: ${request.reason}`, fate, answer?.reply ?? answer?.reason)}</p>
}

/** Each child of a call, over all its attempts. An attempt's `spent` holds those before it, so only the last counts. */
export const childrenOf = ({ children, work }: CallRecord) =>
  [...Map.groupBy(children, ({ start }) => start.session).values()].map((attempts) => ({
    start: attempts[0]!.start,
    end: attempts.at(-1)!.end,
    spent: attempts.flatMap(({ end }) => end?.spent ?? []).findLast(hasSpent),
    // An attempt that died with its process has no end, and lasted as long as its call is known to have worked.
    stretches: attempts.map(({ end, start: { at: from, backgroundBudget } }) => ({
      from,
      to: end?.at ?? (backgroundBudget ? undefined : work.findLast((each) => each.from <= from)?.to)
    }))
  }))

const Child = ({ child: { end, spent, start } }: { child: ReturnType<typeof childrenOf>[number] }) => (
  <a class="child" href={linkTo({ session: start.session })} title={spent && exactTokens(spent.usage)}>
    <b>Open the child {start.agent} →</b>
    <span class="faint">
      {dotted(
        useTrueStatus()(end?.status ?? (start.backgroundBudget ? "in the background" : "running")),
        ...(spent ? [counted(spent.steps, "step"), tokens(spent.usage), costs([spent.cost])] : [])
      )}
    </span>
  </a>
)

export const ToolCall = ({ call, isHidden }: { call: CallRecord; isHidden: boolean }) => {
  const { asks, ended, id, name, work, written } = call
  const { arguments: final, rewrittenBy } = finalArguments(call)
  const args = final ?? parsed(written)
  const status = useTrueStatus()(statusOf(call))
  const worked = lengthOf(work) ?? 0
  const hasDiff = typeof ended?.content === "string" && isDiff(ended.content)
  const summary = (
    <>
      <b>{name}</b>
      <span class="brief">{briefly(args)}</span>
      {isHidden && <Badge>hidden</Badge>}
      {written === undefined && <Badge>from code</Badge>}
      {rewrittenBy.length > 0 && <Badge tone="rewritten">rewritten</Badge>}
      {ended?.stopped?.answeredBy && status === "ok" && <Badge tone="rewritten">not run</Badge>}
      {ended?.replacedBy && <Badge tone="rewritten">result replaced</Badge>}
      {worked > 0 || (ended && work.length > 0) ? <span class="figure">{duration(worked)}</span> : null}
      <Badge tone={status}>{status}</Badge>
    </>
  )
  return (
    <div class="call" data-status={status}>
      <Fold id={id} summary={summary} startsOpen={hasDiff || status === "denied" || status === "error"}>
        <Verdicts rewrittenBy={rewrittenBy} answeredBy={ended?.stopped?.answeredBy} verdicts={verdictsOn(call)} />
        {asks.map((ask) => (
          <Ask ask={ask} />
        ))}
        {rewrittenBy.length > 0 && written !== undefined && pretty(parsed(written)) !== pretty(args) ? (
          <Between before={pretty(parsed(written))} after={pretty(args)} />
        ) : hasDiff ? (
          <Fold id={`${id}.arguments`} class="aside" summary="Arguments">
            <Arguments value={args} />
          </Fold>
        ) : (
          <Arguments value={args} />
        )}
        {ended?.replacedBy && (
          <div class="verdicts">
            <Replaced what="result" by={ended.replacedBy} />
          </div>
        )}
        {ended && (
          <div class="result">
            <Said content={ended.content}>
              {(text) => (isDiff(text) ? <Diff text={text} /> : <Code text={text} />)}
            </Said>
          </div>
        )}
      </Fold>
      {childrenOf(call).map((child) => (
        <Child child={child} />
      ))}
    </div>
  )
}
