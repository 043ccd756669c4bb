/** The time, as the tape tells it. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"

const STAMP = /\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d)|(?<!\d)\d{13}(?!\d)/g

const MINUTE = 60_000

/**
 * An entry bears the time of its commit, and a plugin read the clock a little before that. If it wrote down what it
 * read, as ISO 8601 or in milliseconds, that is the better time.
 */
export const timeIn = (written: unknown, committed: number) =>
  (JSON.stringify(written ?? "").match(STAMP) ?? [])
    .map((stamp) => Number(stamp) || Date.parse(stamp))
    .filter((time) => time <= committed && time > committed - MINUTE)
    .sort((a, b) => b - a)[0] ?? committed

/** It tells the time that `now` gives. Its sleeps are real, so that a guard's I/O is not timed out at once. */
export const clockAt = (now: () => number): Clock.Clock => {
  const nanos = () => BigInt(Math.floor(now())) * 1_000_000n
  const live = Clock.Clock.defaultValue()
  return {
    currentTimeMillisUnsafe: now,
    currentTimeMillis: Effect.sync(now),
    currentTimeNanosUnsafe: nanos,
    currentTimeNanos: Effect.sync(nanos),
    monotonicTimeNanosUnsafe: () => live.monotonicTimeNanosUnsafe(),
    monotonicTimeNanos: live.monotonicTimeNanos,
    sleep: (duration) => live.sleep(duration)
  }
}
