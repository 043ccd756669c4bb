/** A `TestClock` that moves on by itself, to the next sleeper, whenever nothing else can run. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Scheduler from "effect/Scheduler"
import * as TestClock from "effect/testing/TestClock"
import { Call } from "../../agent/tools/Call.ts"
import { diceFrom } from "../explore/seeded.ts"
import type { Interleaving } from "../Scenario.ts"

/** Fibers run as microtasks. This often, one waits for the event loop, so that a busy test can still time out. */
const YIELD_EVERY = 10_000

/** How many real milliseconds nothing must have run before a turn is given up: it may be waiting for a real import or file. */
const GRACE = 3_000

/** Work is stuck after this many simulated milliseconds with no write, and no handler that ends. */
const PATIENCE = 3_600_000

/** A pause ends early once the clock has moved this often, since a fiber that polls would take minutes to get through a month. */
const MOST_TICKS = 10_000

/** The choices of an interleaving: which of the fibers that are ready runs next, and when one gives way. */
const chooserFor = Effect.fnUntraced(function* ({ seed, preempt = 0, choices = Infinity }: Interleaving) {
  const { below, chance } = yield* diceFrom(seed)
  return {
    next: (ready: number) => (ready > 1 && choices-- > 0 ? below(ready) : 0),
    preempts: (fiber: Fiber.Fiber<unknown, unknown>) =>
      preempt > 0 &&
      choices > 0 &&
      chance(preempt) &&
      (fiber.getRef(Call) !== undefined || chance(0.05)) &&
      choices-- > 0
  }
})

export type VirtualTime = Effect.Success<ReturnType<typeof makeVirtualTime>>

export const makeVirtualTime = Effect.fnUntraced(function* (interleaving?: Interleaving, grace = GRACE) {
  let chooser: Effect.Success<ReturnType<typeof chooserFor>> | undefined
  const ready: Array<() => void> = []
  const runNext = () => ready.splice(chooser?.next(ready.length) ?? 0, 1)[0]!()
  const testClock = yield* TestClock.make({ warningDelay: "1 day" })
  let [dispatched, breathing] = [0, 0]
  let [ticks, progressAt] = [0, 0]
  const stalls = new Set<() => void>()
  let isWatching = false
  let isOpen = true
  yield* Effect.addFinalizer(() => Effect.sync(() => (isOpen = false)))

  /** Makes a scheduler whose fibers stop for good, wherever they are, once `isDead` says so. */
  const schedulerFor = (isDead: () => boolean): Scheduler.Scheduler => {
    // The sleepers of a process that has died wait for nothing real.
    stalls.clear()
    const mixed = new Scheduler.MixedScheduler("async", (task) => {
      let isCancelled = false
      ready.push(() => isCancelled || isDead() || task())
      if (++dispatched % YIELD_EVERY > 0) void Promise.resolve().then(runNext)
      else {
        breathing++
        setImmediate(() => (breathing--, runNext()))
      }
      return () => (isCancelled = true)
    })
    return {
      executionMode: "async",
      shouldYield: (fiber) => isDead() || mixed.shouldYield(fiber) || chooser?.preempts(fiber) === true,
      makeDispatcher: () => mixed.makeDispatcher()
    }
  }
  const scheduler = schedulerFor(() => false)

  let idle = { dispatched: -1, since: 0 }
  const isInGrace = () => {
    if (idle.dispatched !== dispatched) idle = { dispatched, since: performance.now() }
    return performance.now() - idle.since < grace
  }

  // When the event loop gets here every microtask has run, so every fiber is waiting for something.
  const watch = () => {
    const next = testClock.stateUnsafe().sleeps[0]?.[0] ?? Infinity
    isWatching = isOpen && (breathing > 0 || next < Infinity || stalls.size > 0)
    if (!isWatching) return
    if (breathing === 0 && stalls.size > 0 && next > progressAt + PATIENCE) {
      if (isInGrace()) return void setTimeout(watch, 1)
      // The oldest wait is given up first, which may free the others.
      const [oldest] = stalls
      stalls.delete(oldest!)
      oldest!()
    } else if (breathing === 0) {
      ticks++
      Effect.runFork(testClock.setTime(next), { scheduler })
    }
    setImmediate(watch)
  }
  const startWatching = () => {
    if (!isWatching) setImmediate(watch)
    isWatching = true
  }

  const clock: TestClock.TestClock = {
    ...testClock,
    // The sleeper is a fiber of the clock's own, since one that died inside the TestClock would leave it locked.
    sleep: (duration) =>
      Effect.callback((resume) => {
        startWatching()
        const sleeper = Effect.runFork(testClock.sleep(duration), { scheduler })
        sleeper.addObserver(resume)
        return Effect.sync(() => sleeper.interruptUnsafe())
      })
  }
  const progress = () => void (progressAt = clock.currentTimeMillisUnsafe())

  return {
    progress,
    /** Ends when there has been no `progress` for an hour, and waiting in real time has not helped. */
    stalled: Effect.callback<void>((resume) => {
      const wake = () => resume(Effect.void)
      progress()
      stalls.add(wake)
      startWatching()
      return Effect.sync(() => stalls.delete(wake))
    }),
    pause: Effect.fnUntraced(function* (millis: number) {
      const from = ticks
      let slept = 0
      do {
        const slice = Math.min(millis - slept, Math.max(slept, 2 * PATIENCE))
        yield* Effect.sleep(slice)
        slept += slice
      } while (slept < millis && ticks - from < MOST_TICKS)
    }),
    /** Each round of turns has the same choices, so taking one away while shrinking leaves the others as they were. */
    restartChoices: interleaving
      ? Effect.map(chooserFor(interleaving), (fresh) => void (chooser = fresh))
      : Effect.void,
    schedulerFor,
    services: Context.add(Context.make(Clock.Clock, clock), Scheduler.Scheduler, scheduler)
  }
})
