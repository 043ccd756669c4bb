/** What to do next for a session. It is a pure function of the inbox, what is running, and the time. */
import { type Burst, type Inbox, isForked, keyOf } from "./Inbox.ts"

export interface Situation {
  /** The inbox keys of the work whose turns are running. */
  readonly running: Pick<ReadonlySet<string>, "has" | "size">
  /** The inbox keys of the work that has ended, and is not yet recorded as handled. */
  readonly ended: Pick<ReadonlySet<string>, "has" | "size">
  readonly now: number
  /** It is false for a session that has moved to another runner. */
  readonly mayStart: boolean
}

export interface Plan {
  /** The inbox keys of the running work that has been cancelled. */
  readonly stop: ReadonlyArray<string>
  readonly start: ReadonlyArray<Burst>
  /** Record what has ended, finish, or wait at most this many milliseconds for something to change. */
  readonly next: "record" | "finish" | number
}

export const plan = (inbox: Inbox, { running, ended, now, mayStart }: Situation): Plan => {
  const stop = [...inbox.dead.keys()].map(keyOf).filter((key) => running.has(key))
  const forks = inbox.forked.filter((each) => mayStart && !running.has(keyOf(each)) && !ended.has(keyOf(each)))
  const start = forks.map((message): Burst => [message])

  // The session's own tape has one turn at a time, and recording needs that tape too.
  if (inbox.items.some((each) => running.has(keyOf(each)) && !isForked(each))) return { stop, start, next: Infinity }
  if (ended.size > 0 || (mayStart && inbox.isUnsettled)) return { stop, start, next: "record" }
  const first = mayStart ? inbox.next : undefined
  if (first === undefined) return { stop, start, next: running.size + start.length > 0 ? Infinity : "finish" }
  return first.due > now
    ? { stop, start, next: first.due - now }
    : { stop, start: [...start, first.work], next: Infinity }
}
