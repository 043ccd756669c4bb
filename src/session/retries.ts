/** When work that has failed is tried again. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Random from "effect/Random"
import * as Semaphore from "effect/Semaphore"
import { errorJson, ProviderError, StageError, StoreError } from "../core/Errors.ts"
import type { Note } from "./Inbox.ts"

/** In milliseconds: the first wait, and the longest unless the provider asks for more. */
const [FIRST_WAIT, LONGEST_WAIT] = [5_000, 60_000]

/** Whether the same work may well succeed later. A channel's or a plugin's error counts by its cause. */
export const isTemporary = (failure: unknown): boolean =>
  errorJson(failure).kind === "temporary" ||
  (failure instanceof StoreError && failure.reason === "io") ||
  (failure instanceof StageError && isTemporary(failure.cause))

/** The time for retries counts from the first failure. */
const retriesEnd = ([first]: ReadonlyArray<Note>, retryFor: number, now: number) => (first?.at ?? now) + retryFor

/** Gives the time of the next try after a failure, or nothing if there will be none. */
export const makeNextTry = Effect.fnUntraced(function* (earlier: ReadonlyArray<Note>, retryFor: number) {
  const [clock, random] = [yield* Clock.Clock, yield* Random.Random]
  return (failure: unknown) => {
    const now = clock.currentTimeMillisUnsafe()
    const end = retriesEnd(earlier, retryFor, now)
    if (now >= end || !isTemporary(failure)) return undefined
    const backoff = Math.min(LONGEST_WAIT, FIRST_WAIT * 2 ** earlier.length) * (1 - random.nextDoubleUnsafe() / 2)
    const asked = failure instanceof ProviderError ? (failure.retryAfterMs ?? 0) : 0
    return Math.ceil(Math.min(end, now + Math.max(backoff, asked)))
  }
})

const NARROWEST = 2

/** For how many milliseconds a last try waits at the gate after the time for retries has ended. */
const OVERTIME = 300_000

/** A retry that has lasted this long gives up its place, so that a long turn holds up no other. */
const PROBE = "30 seconds"

/**
 * Retries pass through a gate, so that the end of an outage is no stampede. It lets two through at a time at first.
 * Each that succeeds widens it by one, and each that fails halves it.
 */
export const makeGate = () => {
  let width = NARROWEST
  let inside = 0
  const places = Semaphore.makeUnsafe(width)
  const resize = (to: number) => places.resize((width = Math.max(NARROWEST, Math.floor(to))))
  const present = Effect.acquireRelease(
    Effect.sync(() => inside++),
    () => Effect.suspend(() => (--inside === 0 ? resize(NARROWEST) : Effect.void))
  )
  return {
    /** Waits for a place, and says whether one came in time. It is kept until the scope closes, or the probe is over. */
    enter: Effect.fnUntraced(function* (earlier: ReadonlyArray<Note>, retryFor: number) {
      const now = yield* Clock.currentTimeMillis
      const patience = Math.max(0, retriesEnd(earlier, retryFor, now) - now) + OVERTIME
      yield* present
      const entered = Latch.makeUnsafe()
      yield* Effect.forkScoped(places.withPermits(1)(Effect.andThen(entered.open, Effect.sleep(PROBE))))
      return Option.isSome(yield* Effect.timeoutOption(entered.await, patience))
    }),
    learn: (hasFailed: boolean) => Effect.suspend(() => resize(hasFailed ? width / 2 : width + 1))
  }
}
