/** One model call's request: against the one before, as it was sent, and what plugins did to it. */
import type { ComponentChildren } from "preact"
import { useMemo, useState } from "preact/hooks"
import { counted } from "../../builtin/wording.ts"
import type { Change } from "../../tape/report/parts.ts"
import type { RequestReport } from "../../tape/report/RequestReport.ts"
import { caveatsOf, editInWords, waitedMs, workedMs } from "../../tape/report/steps.ts"
import { costOfStep, Replaced } from "../conversation/Step.tsx"
import { get } from "../data/api.ts"
import { count, dotted, duration, exactly, exactTokens } from "../data/figures.ts"
import { linkTo } from "../data/route.ts"
import type { ModelCall } from "../data/story.ts"
import { useLoad } from "../data/useLoad.ts"
import { briefly, parsed, pretty, Verdicts } from "../parts/Arguments.tsx"
import { Fold } from "../parts/Fold.tsx"
import { List } from "../parts/List.tsx"
import { Badge, Between, Code, Diff } from "../parts/Text.tsx"

const SIGNS = { same: "", added: "+", removed: "−", changed: "~" }

/** The shortest time for which the usual providers keep a prefix. */
const CACHE_LIFE = 5 * 60_000

const Part = ({ id, part: { change, diff, label, replacedBy, text } }: { id: string; part: Change }) => {
  const summary = [
    <i role="img" aria-label={change}>
      {SIGNS[change]}
    </i>,
    <b>{label}</b>,
    <span class="brief">{briefly(text)}</span>,
    <Replaced by={replacedBy} />,
    <span class="figure">{text.length === 1 ? "1 char" : `${count(text.length)} chars`}</span>
  ]
  return (
    <Fold id={id} class={`part ${change}`} summary={summary} startsOpen={diff !== undefined}>
      {diff === undefined ? <Code text={text} /> : <Diff text={diff} />}
    </Fold>
  )
}

interface Props {
  readonly session: string
  readonly call: ModelCall
}

const PrefixEnd = ({ call, prefix, session }: Props & { prefix: NonNullable<RequestReport["prefix"]> }) => {
  const { broken, idleMs, parts, previous } = prefix
  const { cacheReadTokens, inputTokens } = call.usage
  return (
    <div class="prefix" data-broken={broken !== undefined}>
      <b>{broken ? `The cached prefix ends here: it broke at ${broken.at}` : "The cached prefix ends here"}</b>
      {broken?.causes.map(({ position, text }) => (
        <p>
          {text} (<a href={linkTo({ session, at: position })}>entry {position}</a>)
        </p>
      ))}
      <p class="faint">
        {counted(parts, "part")} as in <a href={linkTo({ session, at: previous })}>#{previous}</a>.
        {inputTokens !== null &&
          (cacheReadTokens
            ? ` The provider read ${exactly(cacheReadTokens)} of ${exactly(inputTokens)} tokens from its cache.`
            : " The provider told of no tokens read from its cache.")}
        {idleMs > CACHE_LIFE && ` ${duration(idleMs)} had passed, so the cache may have expired.`}
      </p>
    </div>
  )
}

type Item = { readonly key: string; readonly draw: () => ComponentChildren }

const item = (key: string, draw: Item["draw"]): Item => ({ key, draw })

const partItem = (id: string, part: Change) => item(id, () => <Part id={id} part={part} />)

/** Runs of parts that have not changed are counted, and not shown. */
const briefItems = (parts: ReadonlyArray<Change>, id: string) => {
  const items: Array<Item> = []
  let run = 0
  parts.forEach((part, index) => {
    if (part.change !== "same") return void items.push(partItem(`${id}.${index}`, part))
    const length = ++run
    if (parts[index + 1]?.change === "same") return
    items.push(item(`${id}.${index}`, () => <p class="unchanged">{counted(length, "part")} unchanged</p>))
    run = 0
  })
  return items
}

const sentItems = (parts: ReadonlyArray<Change>, id: string) =>
  parts.flatMap((part, index) =>
    part.change === "removed" ? [] : partItem(`${id}.${index}`, { ...part, change: "same", diff: undefined })
  )

const Call = ({ call }: { call: RequestReport["calls"][number] }) => (
  <div class="judged">
    <p>
      <b>{call.name}</b> <Badge tone={call.status}>{call.status ?? "no result yet"}</Badge>{" "}
      <Replaced what="result" by={call.replacedBy} /> {call.reason}
    </p>
    <Verdicts {...call} />
    {call.rewrittenBy.length > 0 && call.arguments && (
      <Between before={pretty(parsed(call.written))} after={pretty(call.arguments)} />
    )}
  </div>
)

const UNSENT = "What hooks did to a request that was not sent is not recorded."

const pluginItems = ({ calls, position, rewrite, unsent }: RequestReport) => [
  item("by", () => (
    <p class="caption">
      {rewrite ? `Rewritten by ${rewrite.by.join(", ")}` : unsent ? UNSENT : "Nothing rewrote this request."}
    </p>
  )),
  ...(rewrite?.edits ?? []).map(editInWords).map((text) => item(text, () => <p class="faint">{text}.</p>)),
  ...(rewrite?.settings ? [item("settings", () => <Code text={pretty(rewrite.settings)} />)] : []),
  ...(rewrite?.parts ?? []).map((part, index) => partItem(`rewrite.${position}.${index}`, part)),
  ...(calls.length > 0 ? [item("calls", () => <p class="caption">The calls in its reply</p>)] : []),
  ...calls.map((call) => item(call.id, () => <Call call={call} />))
]

const TABS = ["Diff", "As sent", "Plugins", "JSON"] as const

const itemsOf = (tab: (typeof TABS)[number], report: RequestReport, props: Props) => {
  if (tab === "JSON") return [item("json", () => <Code text={pretty(report.request)} />)]
  if (tab === "Plugins") return pluginItems(report)
  const { parts, position, prefix } = report
  const itemsIn = tab === "Diff" ? briefItems : sentItems
  const shared = prefix?.parts ?? 0
  return [
    ...itemsIn(parts.slice(0, shared), `${tab}.${position}.shared`),
    ...(prefix ? [item("prefix", () => <PrefixEnd {...props} prefix={prefix} />)] : []),
    ...itemsIn(parts.slice(shared), `${tab}.${position}.rest`)
  ]
}

/** `length` changes with whatever could still change the report. */
export const Request = ({ call, length, session }: Props & { length: number }) => {
  const [tab, setTab] = useState<(typeof TABS)[number]>("Diff")
  const { position, rewrite, unsent, usage } = call
  const waited = waitedMs(call)
  const { failure, value } = useLoad(
    (signal) => get("request", { session, position }, signal),
    [position, call.at, length],
    { after: 120 }
  )
  const report = value?.position === position ? value : undefined
  const items = useMemo(() => report && itemsOf(tab, report, { session, call }), [tab, report])
  return (
    <section class="request" aria-busy={!items && !failure}>
      <header>
        <h2>Request #{position}</h2>
        <span class="brief">{unsent ? "not sent" : report?.model}</span>
        <span class="tabs" role="group" aria-label="What to show of the request">
          {TABS.map((name) => (
            <button type="button" aria-pressed={name === tab} onClick={() => setTab(name)}>
              {name === "As sent" && unsent ? "As made" : name}
              {name === "Plugins" && rewrite && <i class="dot" />}
            </button>
          ))}
        </span>
      </header>
      <p class="facts">
        {dotted(
          duration(workedMs(call)),
          waited > 0 && `waited ${duration(waited)} to retry`,
          exactTokens(usage),
          costOfStep(call)
        )}
      </p>
      {call.error && <p class="caveat failure">{call.error.message}</p>}
      {caveatsOf(call).map((text) => (
        <p class="caveat">{text}</p>
      ))}
      {items ? (
        <List key={`${tab}.${position}`} label="Request" items={items} keyOf={({ key }) => key} estimate={30}>
          {({ draw }) => draw()}
        </List>
      ) : (
        <p class="caption">{failure?.message}</p>
      )}
    </section>
  )
}
