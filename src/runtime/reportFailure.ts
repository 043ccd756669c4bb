import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { isTagged } from "../core/Errors.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { blame, callOrSkip } from "../stage/Owner.ts"
import { Turn } from "../stage/Turn.ts"
import { type Acquired, on } from "./Acquired.ts"
import type { Progress } from "./Progress.ts"

/** Names the culprit of a turn's failure, tells the `onError` hooks, and fails with it. */
export const reportFailure = (acquired: ReadonlyArray<Acquired>, progress: Progress, cause: Cause.Cause<unknown>) => {
  // A fiber that is being interrupted does not get here, so an interruption that does came from inside the turn.
  const blamed = blame(Cause.hasInterruptsOnly(cause) ? Cause.die("it interrupted itself.") : cause, progress.stage)
  const error = Cause.squash(blamed)
  if (!isTagged(error)) return Effect.failCause(blamed)
  const stage = Predicate.hasProperty(error, "stage") && Predicate.isString(error.stage) ? error.stage : progress.stage
  return Effect.forEach(on(surfaces.onError, acquired), ({ owner, value }) =>
    callOrSkip("onError hook", owner, () => value({ error, stage }))
  ).pipe(Effect.provideService(Turn, progress.turn), Effect.andThen(Effect.failCause(blamed)))
}
