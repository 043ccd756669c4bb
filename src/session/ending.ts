/** A turn's events always end with one `final`, however the turn ends and wherever it ran. */
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { errorJson, type TurnError } from "../core/Errors.ts"
import type { FinalEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { type Emit, emitting } from "../stage/emitting.ts"

type Take = (emit: Emit<StreamEvent>) => Effect.Effect<TurnResult, TurnError>

/** What a `final` event says of the spending. */
export const totals = ({ usage, cost }: Pick<TurnResult, "usage" | "cost">) => (cost ? { usage, cost } : { usage })

/**
 * A turn that fails first emits a `final` with its session and usage. That is held back, and completed here, unless the
 * turn `goesOn` at a later try.
 */
export const withEnding = (emit: Emit<StreamEvent>, take: Take, goesOn?: (failure: TurnError) => boolean) =>
  Effect.suspend(() => {
    let soFar: FinalEvent | undefined
    const done = (result: TurnResult) => {
      const { output: text, status, pending, session, truncated } = result
      return emit([
        { kind: "final", text, status, pending, session, ...totals(result), ...(truncated && { truncated }) }
      ])
    }
    const failed = (failure: TurnError) => {
      const error = errorJson(failure)
      if (goesOn?.(failure)) return emit([{ kind: "error", error, retrying: true }])
      return emit([
        { kind: "error", error, retrying: false },
        { kind: "final", text: "", status: "failed", pending: [], error, ...soFar }
      ])
    }
    const passOn: typeof emit = (events) =>
      events[0].kind === "final" ? ((soFar = events[0]), Effect.void) : emit(events)
    return take(passOn).pipe(Effect.tapError(failed), Effect.tap(done))
  })

export const streamed = (take: Take): Stream.Stream<StreamEvent, TurnError> =>
  emitting((emit: Emit<StreamEvent>) => withEnding(emit, take))
