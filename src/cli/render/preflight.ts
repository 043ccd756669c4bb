/** A preflight's report, for a person. */
import { counted } from "../../builtin/wording.ts"
import type { Finding, Kind } from "../../testing/preflight/findings.ts"
import type { PreflightReport } from "../../testing/preflight/preflight.ts"
import { oneLine } from "./text.ts"

/** The heading of each kind, and what it counts. */
const KINDS: Record<Kind | "unjudged", readonly [heading: string, unit: string]> = {
  allowed: ["Calls that were denied, and would now run", "call"],
  unasked: ["Calls that needed approval, and would now run without it", "call"],
  denied: ["Calls that would now be denied", "call"],
  asked: ["Calls that would now be asked about", "call"],
  arguments: ["Arguments that a Schema now refuses", "call"],
  missing: ["Tools and agents that are gone", "use"],
  resume: ["Work that could not be resumed", "case"],
  state: ["State that would no longer decode", "value"],
  outcome: ["Turns that would go another way", "case"],
  request: ["Requests that would change", "request"],
  unjudged: ["What could not be judged", "case"]
}

const [MOST_SESSIONS, MOST_LINES] = [20, 14]

const NEVER_JUDGED = "No model was called and no tool was run, so this says nothing of new replies or new results."

const linesOf = ({ kind, cause, count, sessions, example, cachedTokens }: Finding<keyof typeof KINDS>) => {
  if (sessions.length === 0) return [`  ${oneLine(cause)}`]
  const more = sessions.length > MOST_SESSIONS ? `, and ${sessions.length - MOST_SESSIONS} more (--json has all)` : ""
  const shown = example === "" ? [] : example.split("\n")
  return [
    `  ${oneLine(cause)}`,
    `    ${counted(count, KINDS[kind][1])} in ${counted(sessions.length, "session")}: ${sessions.slice(0, MOST_SESSIONS).map(oneLine).join(", ")}${more}`,
    ...(cachedTokens === undefined ? [] : [`    It would cost about ${counted(cachedTokens, "cached token")}.`]),
    ...[...shown.slice(0, MOST_LINES), ...(shown.length > MOST_LINES ? ["…"] : [])].map((line) => `    | ${line}`)
  ]
}

export const renderPreflight = ({ findings, unjudged, sessions, turns, cachedTokens }: PreflightReport) => {
  const all = [...findings, ...unjudged]
  const groups = all.flatMap((each, at) => [
    ...(each.kind === all[at - 1]?.kind ? [] : [`${KINDS[each.kind][0]} (${each.kind})`]),
    ...linesOf(each),
    ""
  ])
  const affected = new Set(findings.flatMap((each) => each.sessions)).size
  const cost = cachedTokens > 0 ? ` That would cost about ${counted(cachedTokens, "cached token")} in all.` : ""
  const verdict =
    findings.length === 0
      ? `Nothing differs${unjudged.length > 0 ? " in what could be judged" : ""}.`
      : `${counted(affected, "session")} would differ.${cost}`
  return `${[...groups, `Checked ${counted(turns, "turn")} in ${counted(sessions, "session")}. ${verdict}`, NEVER_JUDGED].join("\n")}\n`
}
