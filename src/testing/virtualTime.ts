/** A `TestClock` that moves on by itself, to the next sleeper, whenever nothing else can run. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import * as Scheduler from "effect/Scheduler"
import * as TestClock from "effect/testing/TestClock"
import { Call } from "../agent/tools/Call.ts"
import type { Interleaving } from "./Scenario.ts"
import { diceFrom } from "./seeded.ts"

/** Fibers run as microtasks. This often, one waits for the event loop, so that a busy test can still time out. */
const BREATH = 10_000

/** How many real milliseconds nothing must have run before a turn is given up: it may be waiting for a real import or file. */
const GRACE = 3_000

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
  const lastResorts = new Set<number>()
  let isWatching = false
  let isOpen = true
  yield* Effect.addFinalizer(() => Effect.sync(() => (isOpen = false)))

  /** Makes a scheduler whose fibers stop for good, wherever they are, once `isDead` says so. */
  const schedulerFor = (isDead: () => boolean): Scheduler.Scheduler => {
    // The sleepers of a process that has died wait for nothing real.
    lastResorts.clear()
    const mixed = new Scheduler.MixedScheduler("async", (task) => {
      let isCancelled = false
      ready.push(() => isCancelled || isDead() || task())
      if (++dispatched % BREATH > 0) void Promise.resolve().then(runNext)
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
    isWatching = isOpen && (breathing > 0 || next < Infinity)
    if (!isWatching) return
    if (breathing === 0 && lastResorts.has(next) && isInGrace()) return void setTimeout(watch, 1)
    if (breathing === 0) Effect.runFork(testClock.setTime(next), { scheduler })
    setImmediate(watch)
  }

  const clock: TestClock.TestClock = {
    ...testClock,
    // The sleeper is a fiber of the clock's own, since one that died inside the TestClock would leave it locked.
    sleep: (duration) =>
      Effect.callback((resume) => {
        if (!isWatching) setImmediate(watch)
        isWatching = true
        const sleeper = Effect.runFork(testClock.sleep(duration), { scheduler })
        sleeper.addObserver(resume)
        return Effect.sync(() => sleeper.interruptUnsafe())
      })
  }
  /** A sleep that the clock moves on to only when waiting in real time has not helped. */
  const lastResort = (duration: Duration.Input) =>
    Effect.suspend(() => {
      lastResorts.add(clock.currentTimeMillisUnsafe() + Duration.toMillis(duration))
      return clock.sleep(Duration.fromInputUnsafe(duration))
    })

  return {
    lastResort,
    /** Each round of turns has the same choices, so taking one away while shrinking leaves the others as they were. */
    restartChoices: interleaving
      ? Effect.map(chooserFor(interleaving), (fresh) => void (chooser = fresh))
      : Effect.void,
    schedulerFor,
    services: Context.add(Context.make(Clock.Clock, clock), Scheduler.Scheduler, scheduler)
  }
})
