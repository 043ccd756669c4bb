/** A run as a person reads it. All that the scenario chose is quoted, so no control character reaches a terminal. */
import * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"
import { writtenOut } from "../builtin/wording.ts"
import { clip } from "../core/text/clip.ts"
import type { Content, Message } from "../core/Message.ts"
import type { Entry } from "../tape/Entry.ts"
import { Forked } from "../tape/operations/fork.ts"
import { askedIn } from "./simulation/timerLog.ts"
import type { Run } from "./Run.ts"
import type { Fault, ScenarioTurn } from "./Scenario.ts"

const escaped = (text: string) => clip(text, 300).replace(/\p{Cc}|\p{Cs}/gu, writtenOut)

const quoted = (content: Content) =>
  typeof content === "string"
    ? JSON.stringify(content)
    : content.map((part) => (part.type === "text" ? JSON.stringify(part.text) : `(${part.type})`)).join(" ")

type Line = readonly [who: string, what: string]

const ofMessage = (message: Message, source: string | undefined): Array<Line> => {
  if (message.role === "user") return [[source ?? "user", quoted(message.content)]]
  if (message.role === "tool")
    return [[source ?? "result", `${message.name} ${message.status}: ${quoted(message.content)}`]]
  return message.content.flatMap((part): Array<Line> => {
    if (part.type === "reasoning") return []
    return [[source ?? "model", part.type === "text" ? quoted(part.text) : `calls ${part.name} ${part.arguments}`]]
  })
}

const ofEntry = (entry: Entry, at: number, entries: ReadonlyArray<Entry>): Array<Line> => {
  // A call that is kept has its asks and their answers recorded again.
  const isAsk = entry.kind === "approval_requested" || entry.kind === "approval_answered"
  if (isAsk && entries.slice(0, at).some((each) => each.kind === entry.kind && each.id === entry.id)) return []
  switch (entry.kind) {
    case "message":
      return ofMessage(entry.message, entry.source)
    case "approval_requested":
      return [[entry.waitsFor ? "waits" : "asks", `${entry.name} ${JSON.stringify(entry.arguments)}: ${entry.reason}`]]
    case "approval_answered":
      if (askedIn(entries).some(({ id, waitsFor }) => id === entry.id && waitsFor))
        return [
          entry.approved ? ["event", entry.reply ?? ""] : ["time", `is up at ${new Date(entry.at).toISOString()}`]
        ]
      return [["person", entry.approved ? "approves" : "denies"]]
    case "call_kept":
      return [["call", `${entry.call.name} ${entry.continues ? "goes on" : "is kept"}`]]
    case "anchor":
      return [["anchor", entry.name]]
    case "turn_resumed":
      return [["turn", "resumed"]]
    case "turn_ended":
      return entry.status === "done" ? [] : [["turn", entry.status + (entry.error ? `: ${entry.error.message}` : "")]]
    default:
      return []
  }
}

const ofFault = (fault: Fault) => {
  const number = fault.at + 1
  if (fault.kind === "model") return `request ${number} fails (${fault.reason})`
  if (fault.kind === "store") return `write ${number} fails (${fault.reason})`
  if ("fails" in fault)
    return fault.fails === "tool"
      ? `tool call ${number} fails`
      : `unreliable call ${number} fails ${fault.when} it takes effect`
  if (fault.kind === "crash") return `the process dies ${fault.when} write ${number}`
  return `${fault.kind} ${fault.when} run ${number} of ${fault.stage}`
}

const ofTiming = (
  { during, router, cancel, pauseMs, laterMs, cron }: ScenarioTurn,
  index: number,
  cancelledAt?: string
): Array<Line> => {
  const arrival = [
    pauseMs !== undefined && `${Duration.format(Duration.millis(pauseMs))} after the turn before`,
    during !== undefined && (during === 0 ? "together with the turn before" : `at point ${during} of the turn before`),
    router && `through the router (${router})`,
    laterMs !== undefined && `as a timer for ${Duration.format(Duration.millis(laterMs))} later`,
    cron && `as the schedule ${cron}`
  ].filter(Boolean)
  const events = [
    arrival.length > 0 && `arrives ${arrival.join(", ")}`,
    cancelledAt && `is ${cancel?.quit ? "quit" : "cancelled"} ${cancelledAt}`
  ].filter(Boolean)
  return events.length > 0 ? [["timing", `turn ${index + 1} ${events.join(", and ")}`]] : []
}

const isFork = Schema.is(Forked)

/** Formats a `Run` as text for a person to read: each session's messages, calls and results, and then the faults. */
export const transcript = ({ tapes, turns, scenario }: Run): string => {
  const line = ([who, what]: Line) => `  ${escaped(who).padEnd(7)} ${escaped(what)}`
  const faults = [
    ...scenario.turns.flatMap((turn, index) => ofTiming(turn, index, turns[index]?.cancelledAt)),
    ...[...new Set(turns.flatMap((turn) => turn.faults))].map((fault): Line => ["fault", ofFault(fault)])
  ].map(line)
  const sessions = tapes.map(({ session, entries }) => [
    ...(tapes.length > 1 ? [`  session ${escaped(JSON.stringify(session))}`] : []),
    // What a fork has inherited is shown under its parent.
    ...entries
      .slice(entries.findLastIndex(isFork) + 1)
      .flatMap(ofEntry)
      .map(line)
  ])
  return [...sessions, faults].flatMap((lines) => (lines.length > 0 ? [lines.join("\n")] : [])).join("\n\n")
}
