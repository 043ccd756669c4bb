/** Runs a stage as part of an attempt, so that a failure says where in the turn it happened. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { Attempt } from "../../agent/Attempt.ts"
import type { Answer } from "../../core/Answer.ts"
import { isTagged, type TurnError } from "../../core/Errors.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import type { Failure } from "../../plugin/values.ts"
import { totals } from "../../session/ending.ts"
import type { Emit } from "../../stage/emitting.ts"
import { blame, callOrSkip, type Owned } from "../../stage/Owner.ts"
import type { Services } from "../../stage/pluginScope.ts"
import { Turn } from "../../stage/Turn.ts"
import { EnclosingTapes } from "../../tape/Tape.ts"

/** A turn's failure on its way out. `report` turns it back into the error that the caller gets. */
export class StageFailure extends Data.TaggedClass("StageFailure")<{
  readonly cause: Cause.Cause<unknown>
  readonly stage: string
  readonly attempt: Attempt
}> {}

/** What `onError` gives as the stage of a failure that comes between stages. */
export const STORE = "TapeStore"

const failureIn = (cause: Cause.Cause<unknown>) => {
  const error = Cause.squash(cause)
  return error instanceof StageFailure ? error : undefined
}

/** How some stages ended, with a failure as it was raised. */
export const asRaised = <A>(exit: Exit.Exit<A, unknown>): Exit.Exit<A, unknown> =>
  Exit.isSuccess(exit) ? exit : Exit.failCause(failureIn(exit.cause)?.cause ?? exit.cause)

const enterAttempt = (attempt: Attempt) => (services: Services) => {
  if (Context.getOrUndefined(services, Attempt) === attempt) return services as Context.Context<Turn>
  const [{ tape, turn }, tapes] = [attempt, Context.get(services, EnclosingTapes)]
  return services.pipe(
    Context.add(Turn, turn),
    Context.add(Attempt, attempt),
    Context.add(EnclosingTapes, tapes.includes(tape) ? tapes : [...tapes, tape])
  )
}

/** Runs work that counts as this stage. */
export const during = <A, E, R>(attempt: Attempt, stage: string, work: Effect.Effect<A, E, R>) =>
  Effect.catchCause(
    // The context keeps whatever else the work needs.
    Effect.updateContext(work as Effect.Effect<A, E, Turn>, enterAttempt(attempt)) as Effect.Effect<
      A,
      E,
      Exclude<R, Turn>
    >,
    (cause) => Effect.fail(failureIn(cause) ?? new StageFailure({ cause, stage, attempt }))
  )

export const runStage = <I, O>(
  attempt: Attempt,
  stage: { readonly stageName: string; readonly run: (input: I) => Effect.Effect<O, TurnError, Turn> },
  input: I
) => during(attempt, stage.stageName, stage.run(input))

/** Names the culprit, tells the `onError` hooks and whoever follows the turn, and fails with the turn's own error. */
export const report = Effect.fnUntraced(function* (
  { cause, stage: running, attempt }: StageFailure,
  hooks: ReadonlyArray<Owned<(failure: Failure) => Answer<unknown>>>,
  emit: Emit<StreamEvent> | undefined
) {
  // A fiber that is being interrupted does not get here, so an interruption that does came from inside the turn.
  const blamed = blame(Cause.hasInterruptsOnly(cause) ? Cause.die("it interrupted itself.") : cause, running)
  const error = Cause.squash(blamed)
  if (isTagged(error)) {
    const stage = Predicate.hasProperty(error, "stage") && Predicate.isString(error.stage) ? error.stage : running
    const telling = Effect.forEach(hooks, ({ owner, value }) =>
      callOrSkip("onError hook", owner, () => value({ error, stage }))
    )
    yield* Effect.updateContext<unknown, never, never, never>(telling, enterAttempt(attempt))
  }
  const soFar = { session: attempt.turn.session, ...totals(attempt.meter.total) }
  if (emit !== undefined) yield* emit([{ kind: "final", status: "failed", text: "", pending: [], ...soFar }])
  return yield* Effect.failCause(blamed)
})
