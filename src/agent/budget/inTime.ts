/** Holds a plugin's handler to the turn's time budget. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { answer } from "../../core/Answer.ts"
import { LimitError } from "../../core/Errors.ts"
import { named } from "../../stage/abandon.ts"
import { inWords, type Owner } from "../../stage/Owner.ts"
import type { Services } from "../../stage/pluginScope.ts"
import { Attempt } from "../Attempt.ts"

/** These run when the turn's work is over, so they have the stop timeout even if its time is spent. */
const AFTERWARDS = new Set(["save_state", "render_outbound", "dispatch_outbound", "on_error"])

export const tooLate = (owner: Owner) =>
  new LimitError({
    reason: "time",
    message: `${inWords(owner)} had not returned when the turn's time ran out. Fix it, or raise budget.time.`
  })

/** The handler gets a fiber of its own, so that it can be left behind even if it ignores an interruption. */
const watched = Effect.fnUntraced(function* (
  work: Effect.Effect<unknown, unknown>,
  late: Effect.Effect<never, LimitError>
) {
  const result = Deferred.makeUnsafe<unknown, unknown>()
  let isLate = false
  // What the handler forks lasts as long as the fiber that called it, and stops with that.
  const keeping = Effect.acquireUseRelease(
    Effect.forkDetach(Effect.awaitAllChildren(Deferred.into(work, result)), { startImmediately: true }),
    Fiber.await,
    (running) => (isLate ? Effect.sync(() => running.interruptUnsafe()) : Fiber.interrupt(running))
  )
  const keeper = yield* Effect.forkChild(keeping, { startImmediately: true })
  if (Deferred.isDoneUnsafe(result)) return yield* Deferred.await(result)
  const givingUp = Effect.tapError(late, () => Effect.sync(() => (isLate = true)))
  return yield* Effect.onError(Effect.raceFirst(Deferred.await(result), givingUp), () =>
    Deferred.isDoneUnsafe(result) ? Effect.void : Fiber.interrupt(keeper)
  )
})

/** A handler that answers at once costs nothing more. */
export const inTime =
  (handler: Function, owner: Owner, surface: string, stopTimeout: number) =>
  (...given: Array<unknown>) => {
    const out: unknown = handler(...given)
    if (!Effect.isEffect(out) && !Predicate.isPromiseLike(out)) return out
    const work = named(
      inWords(owner),
      answer(() => out)
    )
    return Effect.contextWith((services: Services) => {
      const { meter } = services.mapUnsafe.has(Attempt.key) ? Context.get(services, Attempt) : {}
      if (meter === undefined || meter.timeLeft === Infinity) return work
      const grace = Effect.sleep(AFTERWARDS.has(surface) ? stopTimeout : 0)
      return watched(
        work,
        Effect.andThen(Effect.all([grace, meter.runsOut]), () => Effect.fail(tooLate(owner)))
      )
    })
  }
