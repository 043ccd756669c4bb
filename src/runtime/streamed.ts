/** A turn as a stream of events, which always ends with one `final`. */
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import { errorJson, type TurnError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { type Emit, emitting } from "../stage/emitting.ts"
import type { Progress } from "./Progress.ts"

/** Whoever follows a turn as it goes. */
export interface Watcher {
  readonly emit?: Emit<StreamEvent>
  readonly begun?: (progress: Progress) => void
}

const totals = ({ usage, cost }: Pick<TurnResult, "usage" | "cost">) => (cost ? { usage, cost } : { usage })

export const streamed = (
  take: (watcher: Watcher) => Effect.Effect<TurnResult, TurnError>,
  onResult?: (result: TurnResult) => void
): Stream.Stream<StreamEvent, TurnError> =>
  emitting((emit: Emit<StreamEvent>) => {
    let progress: Progress | undefined
    const done = ({ output, status, pending, session, usage, cost, truncated }: TurnResult) =>
      emit([
        {
          kind: "final",
          text: output,
          status,
          pending,
          session,
          ...totals({ usage, cost }),
          ...(truncated && { truncated })
        }
      ])
    const failed = (failure: TurnError) => {
      const error = errorJson(failure)
      const soFar = progress && { session: progress.turn.session, ...totals(progress.running.meter.total) }
      return emit([
        { kind: "error", error, retrying: false },
        { kind: "final", text: "", status: "failed", pending: [], error, ...soFar }
      ])
    }
    return take({ emit, begun: (begun) => (progress = begun) }).pipe(
      Effect.tapError(failed),
      Effect.flatMap((result) => (onResult?.(result), done(result)))
    )
  })
