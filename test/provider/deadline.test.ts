import { expect, it } from "@effect/vitest"
import { Clock, Effect, Exit, Fiber, Scope } from "effect"
import { TestClock } from "effect/testing"
import { makeWatch } from "../../src/provider/wire/Deadline.ts"

const options = { connectTimeout: "2 seconds" }
const start = (attempt) => Effect.forkChild(attempt, { startImmediately: true })
const reasonAfterAMinute = (fiber) =>
  Effect.andThen(
    TestClock.adjust("1 minute"),
    Effect.suspend(() =>
      fiber.pollUnsafe() ? Effect.map(Effect.flip(Fiber.join(fiber)), (e) => e.reason) : Effect.void
    )
  )

it.effect("an attempt keeps its deadline when the model's scope closes, before it or during it", () =>
  Effect.gen(function* () {
    const scope = yield* Scope.make()
    const watch = yield* Scope.provide(makeWatch(options), scope)
    const silent = watch("m", (deadline) => deadline.passed)
    const during = yield* start(silent)
    yield* Scope.close(scope, Exit.void)
    expect(yield* reasonAfterAMinute(during)).toBe("timeout")
    expect(yield* reasonAfterAMinute(yield* start(silent))).toBe("timeout")
  })
)

it.effect("an attempt is stopped even if it says how only after its deadline has passed", () =>
  Effect.gen(function* () {
    const watch = yield* makeWatch(options)
    const late = watch("m", (deadline) =>
      Effect.andThen(
        Effect.sleep("3 seconds"),
        Effect.callback((resume) => deadline.whenPassed(() => resume(Effect.fail(deadline.error))))
      )
    )
    expect(yield* reasonAfterAMinute(yield* start(late))).toBe("timeout")
  })
)

it.effect("a model that is closed while idle leaves no timer to hold the process open", () =>
  Effect.gen(function* () {
    let sleepers = 0
    const clock = {
      monotonicTimeNanosUnsafe: () => 0n,
      sleep: () =>
        Effect.callback(() => {
          sleepers++
          return Effect.sync(() => sleepers--)
        })
    }
    yield* Effect.gen(function* () {
      const watch = yield* makeWatch(options)
      yield* Effect.provideService(
        watch("m", () => Effect.void),
        Clock.Clock,
        clock
      )
      expect(sleepers).toBe(1)
    }).pipe(Effect.scoped)
    expect(sleepers).toBe(0)
  })
)
