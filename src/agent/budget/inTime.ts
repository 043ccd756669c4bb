/** Holds a plugin's handler to the turn's time budget. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Predicate from "effect/Predicate"
import { answer } from "../../core/Answer.ts"
import { LimitError } from "../../core/Errors.ts"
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
const watched = (work: Effect.Effect<unknown, unknown>, late: Effect.Effect<never, LimitError>) =>
  Effect.uninterruptibleMask(
    Effect.fnUntraced(function* (restore) {
      const result = Deferred.makeUnsafe<unknown, unknown>()
      // That fiber lasts as long as this one, and so does whatever the handler forks.
      const running = yield* Effect.forkDetach(Effect.andThen(Deferred.into(work, result), Effect.never), {
        startImmediately: true
      })
      const caller = yield* Effect.fiber
      caller.addObserver(() => running.interruptUnsafe())
      if (Deferred.isDoneUnsafe(result)) return yield* Deferred.await(result)
      const givingUp = Effect.tapError(late, () => Effect.sync(() => running.interruptUnsafe()))
      return yield* Effect.onInterrupt(restore(Effect.raceFirst(Deferred.await(result), givingUp)), () =>
        Fiber.interrupt(running)
      )
    })
  )

/** A handler that answers at once costs nothing more. */
export const inTime =
  (handler: Function, owner: Owner, surface: string, stopTimeout: number) =>
  (...given: Array<unknown>) => {
    const out: unknown = handler(...given)
    if (!Effect.isEffect(out) && !Predicate.isPromiseLike(out)) return out
    const work = answer(() => out)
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
