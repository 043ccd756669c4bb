/** A `TestClock` that moves on by itself, to the next sleeper, whenever nothing else can run. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scheduler from "effect/Scheduler"
import * as TestClock from "effect/testing/TestClock"

/** Fibers run as microtasks. This often, one waits for the event loop, so that a busy test can still time out. */
const BREATH = 10_000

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

  // When the event loop gets here every microtask has run, so every fiber is waiting for something.
  const watch = () => {
    const next = testClock.stateUnsafe().sleeps[0]?.[0] ?? Infinity
    isWatching = isOpen && (breathing > 0 || next < Infinity)
    if (!isWatching) return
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
  return { schedulerFor, services: Context.add(Context.make(Clock.Clock, clock), Scheduler.Scheduler, scheduler) }
})
