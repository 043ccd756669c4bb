/** Holds a plugin's handler to the turn's time budget. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { answer } from "../../core/Answer.ts"
import { LimitError } from "../../core/Errors.ts"
import { inWords, type Owner } from "../../stage/Owner.ts"
import { Attempt } from "../Attempt.ts"
import type { Meter } from "./Meter.ts"

/** These run when the turn's work is over, so they have the stop timeout even if its time is spent. */
const AFTERWARDS = new Set(["save_state", "render_outbound", "dispatch_outbound", "on_error"])

const watched = Effect.fnUntraced(function* (
  meter: Meter,
  owner: Owner,
  grace: number,
  work: Effect.Effect<unknown, unknown>
) {
  const running = yield* Effect.forkDetach(work, { startImmediately: true })
  const ended = running.pollUnsafe()
  if (ended !== undefined) return ended
  const late = Effect.gen(function* () {
    yield* Effect.sleep(grace)
    // The clock stops while a person is asked.
    while (meter.timeLeft > 0) yield* Effect.sleep(meter.timeLeft)
    const message = `${inWords(owner)} had not returned when the turn's time ran out. Fix it, or raise budget.time.`
    return yield* new LimitError({ reason: "time", message })
  })
  return Effect.raceFirst(Fiber.join(running), late).pipe(
    Effect.onInterrupt(() => Fiber.interrupt(running)),
    // One that is late is not waited for, since its finalizers may hang as it did.
    Effect.tapError(() => Effect.sync(() => running.interruptUnsafe()))
  )
})

/** A handler that answers at once costs nothing more. */
export const inTime =
  (handler: Function, owner: Owner, surface: string, stopTimeout: number) =>
  (...given: Array<unknown>) => {
    const out: unknown = handler(...given)
    if (!Effect.isEffect(out) && !Predicate.isPromiseLike(out)) return out
    const [work, grace] = [answer(() => out), AFTERWARDS.has(surface) ? stopTimeout : 0]
    return Effect.flatMap(Effect.serviceOption(Attempt), (attempt) =>
      Option.isNone(attempt) || attempt.value.meter.timeLeft === Infinity
        ? work
        : Effect.uninterruptibleMask((restore) =>
            Effect.flatMap(watched(attempt.value.meter, owner, grace, work), restore)
          )
    )
  }
