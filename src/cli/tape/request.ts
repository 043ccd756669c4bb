/** What `capstan tape request` does. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { counted } from "../../builtin/wording.ts"
import type { EntryOf } from "../../tape/Entry.ts"
import type { Change } from "../../tape/report/parts.ts"
import { reportOn, type RequestReport } from "../../tape/report/RequestReport.ts"
import { caveatsOf, editInWords, workedMs } from "../../tape/report/steps.ts"
import { exactJson, exactText, jsonLine, money, oneLine } from "../render/text.ts"
import { print } from "../terminal.ts"
import { type OnSession, onSession } from "./inStore.ts"

const SIGNS = { same: " ", added: "+", removed: "-", changed: "~" }

/** Text is indented, so that none can pass for a heading. */
const indented = (text: string) => exactText(text.replace(/\n$/, "")).replace(/^/gm, "    ")

const linesOf = ({ change, diff, label, replacedBy, text }: Change, isBrief: boolean) => [
  `${SIGNS[change]} [${oneLine(label)}]${replacedBy ? ` as replaced by ${oneLine(replacedBy.join(", "))}` : ""}`,
  ...(diff !== undefined && isBrief ? [] : [indented(text)]),
  ...(diff === undefined ? [] : [...(isBrief ? [] : ["  [what changed in it]"]), indented(diff)])
]

const heading = (entry: EntryOf<"model_call">, { cost, model, position }: RequestReport) => {
  const { error, purpose, retries = [], unsent, usage } = entry
  const cached = usage.cacheReadTokens === undefined ? "" : ` (${usage.cacheReadTokens} from the cache)`
  const tokens = `, ${usage.inputTokens} tokens in${cached}, ${usage.outputTokens ?? "unknown"} out`
  const price = cost === undefined ? ", cost unknown" : cost > 0 || !error ? `, ${money(cost)}` : ""
  const call = `Entry ${position}: a ${purpose ?? "step"}${unsent ? "" : ` with ${model}`}, ${Math.round(workedMs(entry))} ms`
  return [
    call + (usage.inputTokens === null ? "" : tokens) + price,
    ...retries.map(
      ({ error, waitMs }) => `It ${waitMs ? `waited ${waitMs} ms and ` : ""}tried again after: ${error.message}`
    ),
    ...caveatsOf(entry),
    ...(error ? [`It failed: ${error.message}`] : [])
  ].map(oneLine)
}

const prefixLines = ({ prefix, unsent }: RequestReport) => {
  if (prefix === undefined) return unsent ? [] : ["There is no request before it to compare it with."]
  const idle = Duration.format(Duration.millis(Math.round(prefix.idleMs)))
  const before = `the request of entry ${prefix.previous}, which ended ${idle} earlier`
  if (prefix.broken === undefined) return [`It extends ${before}.`]
  return [
    `It breaks from ${before}, at ${prefix.broken.at}.`,
    ...prefix.broken.causes.map(({ position, text }) => `  ${oneLine(text)} (entry ${position}).`)
  ]
}

const requestLines = ({ parts, prefix }: RequestReport, isBrief: boolean) => {
  const shared = prefix?.parts ?? 0
  const lines = (some: ReadonlyArray<Change>) =>
    some.filter(({ change }) => !isBrief || change !== "same").flatMap((part) => linesOf(part, isBrief))
  const end = prefix ? [`---- the cached prefix ends here, after ${counted(shared, "part")} ----`] : []
  return [...lines(parts.slice(0, shared)), ...end, ...lines(parts.slice(shared))]
}

const rewriteLines = ({ rewrite }: RequestReport) =>
  rewrite === undefined
    ? []
    : [
        `Rewritten by ${oneLine(rewrite.by.join(", "))}:`,
        ...(rewrite.edits ?? []).map((edit) => `  ${oneLine(editInWords(edit))}.`),
        ...Object.entries(rewrite.settings ?? {}).map(([name, value]) => `+ ${oneLine(name)}: ${exactJson(value)}`),
        ...rewrite.parts.flatMap((part) => linesOf(part, true))
      ]

const callLines = (call: RequestReport["calls"][number]) => {
  const facts = [
    call.rewrittenBy.length > 0 &&
      `rewritten by ${call.rewrittenBy.join(", ")}${call.arguments ? ` to ${exactJson(call.arguments)}` : ""}`,
    call.answeredBy && `answered by ${call.answeredBy}`,
    ...call.verdicts.map(({ guard, verdict }) => `guard ${guard}: ${verdict}`),
    call.replacedBy && `result replaced by ${call.replacedBy.join(", ")}`,
    `${call.status ?? "no result yet"}${call.reason ? `: ${call.reason}` : ""}`
  ]
  return [
    `It called ${oneLine(`${call.name} ${call.written}`)}`,
    ...facts.flatMap((fact) => (fact ? `  ${oneLine(fact)}` : []))
  ]
}

interface Input extends OnSession {
  readonly position: number | undefined
  readonly diff: boolean | undefined
}

export const request = ({ diff = false, position, ...input }: Input) =>
  onSession(
    input,
    "read",
    Effect.fnUntraced(function* (tape, { json }) {
      const { entry, report } = yield* reportOn(tape, position)
      if (json) return yield* print(jsonLine(report))
      const sections = [
        [...heading(entry, report), ...prefixLines(report)],
        requestLines(report, diff),
        rewriteLines(report),
        report.calls.flatMap(callLines)
      ]
      yield* print(sections.flatMap((lines) => (lines.length > 0 ? `${lines.join("\n")}\n` : [])).join("\n"))
    })
  )
