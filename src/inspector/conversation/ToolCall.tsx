/** One call, from what the model wrote to its result. */
import { type CallRecord, finalArguments, verdictsOn } from "../../tape/report/calls.ts"
import { dotted, duration, tokens } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import { Arguments, briefly, parsed, pretty, Verdicts } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { Badge, Between, Code, Diff, isDiff, Said } from "../parts/Text.tsx"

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

const Child = ({ child: { end, start } }: { child: CallRecord["children"][number] }) => (
  <a class="child" href={linkTo({ session: start.session })}>
    <b>Open the child {start.agent} →</b>
    <span class="faint">
      {end ? dotted(end.status, `${end.spent.steps} steps`, tokens(end.spent.usage)) : "running"}
    </span>
  </a>
)

export const ToolCall = ({ call, isHidden }: { call: CallRecord; isHidden: boolean }) => {
  const { asks, children, ended, id, name, started, written } = call
  const { arguments: final, rewrittenBy } = finalArguments(call)
  const args = final ?? parsed(written)
  const status = statusOf(call)
  const hasDiff = typeof ended?.content === "string" && isDiff(ended.content)
  const summary = (
    <>
      <b>{name}</b>
      <span class="brief">{briefly(args)}</span>
      {isHidden && <Badge>hidden</Badge>}
      {written === undefined && <Badge>from code</Badge>}
      {rewrittenBy.length > 0 && <Badge tone="rewritten">rewritten</Badge>}
      {started && ended && <span class="figure">{duration(ended.at - started.at)}</span>}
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
        {ended && (
          <div class="result">
            <Said content={ended.content}>
              {(text) => (isDiff(text) ? <Diff text={text} /> : <Code text={text} />)}
            </Said>
          </div>
        )}
      </Fold>
      {[...Map.groupBy(children, ({ start }) => start.session).values()].map((attempts) => (
        <Child child={attempts.at(-1)!} />
      ))}
    </div>
  )
}
