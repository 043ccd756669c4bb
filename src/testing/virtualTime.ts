/** A `TestClock` that moves on by itself, to the next sleeper, whenever nothing else can run. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import * as TestClock from "effect/testing/TestClock"

/** Fibers run as microtasks. This often, one waits for the event loop, so that a busy test can still time out. */
const BREATH = 10_000

/** How many real milliseconds nothing must have run before a turn is given up: it may be waiting for a real import or file. */
const GRACE = 3_000

export const makeVirtualTime = Effect.gen(function* () {
  const testClock = yield* TestClock.make({ warningDelay: "1 day" })
  let [dispatched, breathing] = [0, 0]
  let isWatching = false
  let isOpen = true
  yield* Effect.addFinalizer(() => Effect.sync(() => (isOpen = false)))

  /** Makes a scheduler whose fibers stop for good, wherever they are, once `isDead` says so. */
  const schedulerFor = (isDead: () => boolean): Scheduler.Scheduler => {
    const mixed = new Scheduler.MixedScheduler("async", (task) => {
      let isCancelled = false
      const run = () => isCancelled || isDead() || task()
      if (++dispatched % BREATH > 0) void Promise.resolve().then(run)
      else {
        breathing++
        setImmediate(() => (breathing--, run()))
      }
      return () => (isCancelled = true)
    })
    return {
      executionMode: "async",
      shouldYield: (fiber) => isDead() || mixed.shouldYield(fiber),
      makeDispatcher: () => mixed.makeDispatcher()
    }
  }
  const scheduler = schedulerFor(() => false)

  const lastResorts = new Set<number>()
  let idle = { dispatched: -1, since: 0 }
  const isInGrace = () => {
    if (idle.dispatched !== dispatched) idle = { dispatched, since: performance.now() }
    return performance.now() - idle.since < GRACE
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
    schedulerFor,
    services: Context.add(Context.make(Clock.Clock, clock), Scheduler.Scheduler, scheduler)
  }
})
