/** What a turn did, and when. */
import type { Entry } from "../../tape/Entry.ts"
import { type CallRecord, callsIn } from "../../tape/report/calls.ts"
import { workedMs } from "../../tape/report/steps.ts"
import { childrenOf, statusOf } from "../conversation/ToolCall.tsx"
import { exactTokens, lengthOf, type Stretch, tokens } from "../data/figures.ts"
import type { Route } from "../data/route.ts"
import type { ModelCall, Turn } from "../data/story.ts"

const FATES = {
  approval: { yes: "approved", no: "denied", open: "unanswered" },
  wait: { yes: "came", no: "time up", open: "waiting" }
}

export interface Span {
  readonly key: string
  readonly kind: "model" | "tool" | "child" | "wait"
  readonly label: string
  /** The entry that it is ordered by. */
  readonly position: number
  readonly isNested?: boolean
  /** When it went on. A stretch that has not ended reaches to the turn's last entry. */
  readonly stretches: ReadonlyArray<Stretch>
  /** Its length, over all its stretches, once that is known. */
  readonly ms: number | undefined
  readonly detail: string
  /** What the row has no room for. */
  readonly more?: string
  readonly hasFailed?: boolean
  readonly link: Route
}

/** A model call, less the waits between its attempts, and then each of those waits. */
const ofModelCall = (call: ModelCall, session: string): Array<Span> => {
  const { at, durationMs, error, position, purpose, retries = [], unsent, usage } = call
  const [began, link] = [at - durationMs, { session, at: position }]
  const waits = retries.flatMap(({ afterMs, error, waitMs }, index): Array<Span> => {
    if (!waitMs) return []
    // A tape of an earlier release says how long a wait was, but not when.
    const stretches = afterMs === undefined ? [] : [{ from: began + afterMs, to: began + afterMs + waitMs }]
    const row = { key: `${position}.${index}`, label: "wait to retry", detail: error.reason ?? error.kind }
    return [{ ...row, kind: "wait", position, isNested: true, stretches, ms: waitMs, more: error.message, link }]
  })
  const gaps = waits.flatMap(({ stretches }) => stretches)
  const span: Span = {
    key: `${position}`,
    kind: "model",
    label: `${purpose ?? "model"} #${position}`,
    position,
    stretches: [began, ...gaps.map(({ to }) => to!)].map((from, index) => ({ from, to: gaps[index]?.from ?? at })),
    ms: workedMs(call),
    detail: error ? "failed" : unsent ? "not sent" : tokens(usage),
    more: exactTokens(usage),
    hasFailed: error !== undefined,
    link
  }
  return [span, ...waits]
}

/** All that a call has waited for: its own asks, and those that its child has passed up. */
const asksOf = ({ asks, children }: CallRecord, entries: ReadonlyArray<Entry>) => {
  const passedUp = children.flatMap(({ end }) => (end?.pending ?? []).map((each) => ({ ...each, at: end!.at })))
  const firsts = [...Map.groupBy(passedUp, ({ id }) => id).values()].map(([first]) => first!)
  const answerTo = (id: string) =>
    entries.filter((entry) => entry.kind === "approval_answered").find((answer) => answer.id === id)
  return [...asks, ...firsts.map((request) => ({ request, answer: answerTo(request.id) }))]
}

const ofToolCall = (call: CallRecord, entries: ReadonlyArray<Entry>, session: string): Array<Span> => {
  const { ended, id, name, started, work } = call
  const { position } = call.from
  const link = { session, call: id }
  const status = statusOf(call)
  const children = childrenOf(call).map(({ end, spent, start, stretches }): Span => ({
    key: `${start.position}`,
    kind: "child",
    label: `${start.agent} →`,
    position,
    isNested: true,
    stretches,
    ms: lengthOf(stretches),
    detail:
      (spent && tokens(spent.usage)) || (end?.status ?? (start.backgroundBudget ? "in the background" : "running")),
    more: spent ? exactTokens(spent.usage) : "",
    hasFailed: end?.status === "failed",
    link: { session: start.session }
  }))
  const waits = asksOf(call, entries).map(({ answer, request }, index): Span => {
    const stretches = [{ from: request.at, to: answer?.at ?? ended?.at }]
    return {
      key: `${id}.${index}`,
      kind: "wait",
      label: request.waitsFor ? (request.waitsFor.event ?? "sleep") : "approval",
      position,
      isNested: true,
      stretches,
      ms: lengthOf(stretches),
      detail: FATES[request.waitsFor ? "wait" : "approval"][answer ? (answer.approved ? "yes" : "no") : "open"],
      link
    }
  })
  const own: Span = {
    key: id,
    kind: "tool",
    label: name,
    position,
    isNested: started?.parent !== undefined,
    stretches: work.length > 0 ? work : [{ from: (ended ?? entries.at(-1)!).at, to: ended?.at }],
    ms: ended && lengthOf(work),
    detail: status,
    hasFailed: status === "denied" || status === "error",
    link
  }
  const began = ({ stretches }: Span) => stretches[0]!.from
  return [own, ...[...children, ...waits].sort((a, b) => began(a) - began(b))]
}

export const spansOf = ({ entries }: Turn, session: string): Array<Span> =>
  [
    ...entries.flatMap((entry) => (entry.kind === "model_call" ? ofModelCall(entry, session) : [])),
    ...[...callsIn(entries).values()].flatMap((call) => ofToolCall(call, entries, session))
  ].sort((a, b) => a.position - b.position)

/** The model call or tool call that was longest at work, if there is another to compare it with. */
export const slowestOf = (spans: ReadonlyArray<Span>) => {
  const [first, second] = spans
    .filter(({ isNested, ms }) => !isNested && ms !== undefined)
    .sort((a, b) => b.ms! - a.ms!)
  return second && first!.ms! > 0 ? first : undefined
}

/** A pause is drawn at most this long, as a share of the time at work, so that a night's wait hides nothing. */
const LONGEST_PAUSE = 0.15

/** A pause of up to this many milliseconds is always drawn to scale. */
const BRIEF_PAUSE = 250

/** Gives where a moment lies, from 0 to 1. Between attempts nothing works, whatever call is still open. */
export const scaleOf = ({ end: ending, entries, start }: Turn, spans: ReadonlyArray<Span>) => {
  const stretches = spans.flatMap((span) => span.stretches)
  const first = stretches.reduce((least, { from }) => Math.min(least, from), start.at)
  const end = stretches.reduce((most, { to = entries.at(-1)!.at }) => Math.max(most, to), start.at)
  const pauses = entries.flatMap((entry, index) => {
    if (entry.kind === "model_call")
      return (entry.retries ?? []).flatMap(({ afterMs, waitMs = 0 }) =>
        afterMs === undefined ? [] : { from: entry.at - entry.durationMs + afterMs, length: waitMs }
      )
    const before = entries[index - 1]
    const isPause = before?.kind === "turn_ended" || entry.kind === "approval_answered"
    return isPause && before && entry.at <= end ? [{ from: before.at, length: entry.at - before.at }] : []
  })
  const atWork = pauses.reduce((left, { length }) => left - length, end - first)
  const longest = Math.max(1, atWork * LONGEST_PAUSE)
  const long = pauses.filter(({ length }) => length > Math.max(longest, BRIEF_PAUSE))
  const drawn = (at: number) =>
    long.reduce(
      (x, { from, length }) => x - Math.min(Math.max(at - from, 0), length) * (1 - longest / length),
      at - first
    )
  return {
    /** It is not known until the turn has stopped. */
    total: ending && Math.max(end, ending.at) - first,
    isShortened: long.length > 0,
    first,
    place: (at = end) => drawn(at) / (drawn(end) || 1)
  }
}
