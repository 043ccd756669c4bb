/** What a turn did, and when. */
import { callsIn } from "../../tape/report/calls.ts"
import { statusOf } from "../conversation/ToolCall.tsx"
import { tokens } from "../data/figures.ts"
import type { Route } from "../data/route.ts"
import type { Turn } from "../data/story.ts"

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
  readonly from: number
  readonly to: number
  /** It has not ended, so it reaches to the turn's last entry, and its length is not known. */
  readonly isOpen?: boolean
  readonly detail: string
  readonly hasFailed?: boolean
  readonly link: Route
}

export const spansOf = ({ entries }: Turn, session: string): Array<Span> => {
  const last = entries.at(-1)!.at
  const ofModel = entries
    .filter((entry) => entry.kind === "model_call")
    .map(({ at, durationMs, error, position, purpose, usage }): Span => ({
      key: `${position}`,
      kind: "model",
      label: `${purpose ?? "model"} #${position}`,
      position,
      from: at - durationMs,
      to: at,
      detail: error ? "failed" : tokens(usage),
      hasFailed: error !== undefined,
      link: { session, at: position }
    }))
  const ofCalls = [...callsIn(entries).values()].flatMap((call): Array<Span> => {
    const { asks, children, ended, id, name, started } = call
    const { position } = call.from
    const link = { session, at: ended?.position ?? position }
    const status = statusOf(call)
    const from = started?.at ?? ended?.at ?? last
    const hasFailed = status === "denied" || status === "error"
    return [
      {
        key: id,
        kind: "tool",
        label: name,
        position,
        isNested: started?.parent !== undefined,
        from,
        to: ended?.at ?? last,
        isOpen: !ended,
        detail: status,
        hasFailed,
        link
      },
      ...asks.map(({ answer, request }): Span => ({
        key: `${request.position}`,
        kind: "wait",
        label: request.waitsFor ? (request.waitsFor.event ?? "sleep") : "approval",
        position,
        isNested: true,
        from: request.at,
        to: answer?.at ?? ended?.at ?? last,
        isOpen: !answer && !ended,
        detail: FATES[request.waitsFor ? "wait" : "approval"][answer ? (answer.approved ? "yes" : "no") : "open"],
        link
      })),
      ...children.map(({ end, start }): Span => ({
        key: `${start.position}`,
        kind: "child",
        label: `${start.agent} →`,
        position,
        isNested: true,
        from: start.at,
        to: end?.at ?? last,
        isOpen: !end,
        detail: (end && tokens(end.spent.usage)) || (end?.status ?? "running"),
        hasFailed: end?.status === "failed",
        link: { session: start.session }
      }))
    ]
  })
  return [...ofModel, ...ofCalls].sort((a, b) => a.position - b.position)
}

/** A pause is drawn at most this long, as a share of the time at work, so that a night's wait hides nothing. */
const LONGEST_PAUSE = 0.15

/** Gives where a moment lies, from 0 to 1. Between attempts nothing works, whatever call is still open. */
export const scaleOf = ({ entries, start }: Turn, spans: ReadonlyArray<Span>) => {
  const first = spans.reduce((least, { from }) => Math.min(least, from), start.at)
  const end = spans.reduce((most, { to }) => Math.max(most, to), start.at)
  const pauses = entries.flatMap((entry, index) => {
    const before = entries[index - 1]
    const isPause = before?.kind === "turn_ended" || entry.kind === "approval_answered"
    return isPause && before && entry.at <= end ? [{ from: before.at, length: entry.at - before.at }] : []
  })
  const atWork = pauses.reduce((left, { length }) => left - length, end - first)
  const longest = Math.max(1, atWork * LONGEST_PAUSE)
  const long = pauses.filter(({ length }) => length > longest)
  const drawn = (at: number) =>
    long.reduce(
      (x, { from, length }) => x - Math.min(Math.max(at - from, 0), length) * (1 - longest / length),
      at - first
    )
  return {
    total: end - first,
    isShortened: long.length > 0,
    first,
    place: (at: number) => drawn(at) / (drawn(end) || 1)
  }
}
