/** What to do next for a session. It is a pure function of the inbox, what is running, and the time. */
import { type Burst, type Inbox, isForked, keyOf, type Work } from "./Inbox.ts"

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
  const waitOf = (fork: Work) => (inbox.deferralOf(fork)?.due ?? 0) - now
  const start = forks.filter((fork) => waitOf(fork) <= 0).map((message): Burst => [message])
  const wait = Math.min(...forks.map(waitOf).filter((millis) => millis > 0))

  // The session's own tape has one turn at a time, and recording needs that tape too.
  if (inbox.items.some((each) => running.has(keyOf(each)) && !isForked(each))) return { stop, start, next: wait }
  if (ended.size > 0 || (mayStart && inbox.isUnsettled)) return { stop, start, next: "record" }
  const first = mayStart ? inbox.next : undefined
  if (first === undefined) return { stop, start, next: running.size + forks.length > 0 ? wait : "finish" }
  return first.due > now
    ? { stop, start, next: Math.min(wait, first.due - now) }
    : { stop, start: [...start, first.work], next: wait }
}
