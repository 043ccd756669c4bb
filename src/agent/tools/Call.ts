/** What the tool path knows of the call that it is serving. Middleware can reach none of it. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { TurnError } from "../../core/Errors.ts"
import type { StreamEvent } from "../../core/StreamEvent.ts"
import { rewrittenBy } from "../../stage/attribution.ts"
import type { Emit } from "../../stage/emitting.ts"
import type { Attempt } from "../Attempt.ts"
import type { Authors, PathResult, ToolCallInput } from "./results.ts"

export interface Call {
  readonly id: string
  readonly attempt: Attempt
  /** Adds to the turn's stream, if the loop has made this call. */
  readonly emit?: Emit<StreamEvent> | undefined
  /** The call whose handler or hook made this one. */
  readonly parent: Call | undefined
  readonly depth: number
  /** Why what the model wrote cannot be run, however a hook rewrites it. */
  readonly problem?: string | undefined
  /** What an earlier attempt recorded. The call goes on with that, whatever middleware passes. */
  readonly recorded?: ToolCallInput | undefined
  /** An earlier call that this one must follow is still waiting. */
  readonly isHeld?: boolean
  /** Guards the recording of the intent, and all that follows it. */
  readonly once: Once
  readonly progress: CallProgress
}

/**
 * How far a call has got. Middleware stands between the tool path and the code that records its result, and may return
 * anything, so these facts cannot travel in the result.
 */
export interface CallProgress extends Authors {
  /** The call as it came out of the middleware, and then out of validation. */
  reached?: ToolCallInput
  hasAsked?: boolean
  /** How many waits this run of the handler has come to. */
  waits?: number
  /** What this run of the handler has asked a person. */
  questions?: Array<string>
  /** Once the call waits, that is its outcome for the rest of this attempt. */
  waiting?: PathResult
  /** What the handler has to show if the call is cancelled. */
  partial?: string
}

export const Call = Context.Reference<Call | undefined>("effect-capstan/Call", { defaultValue: () => undefined })

/** The plugins that have rewritten a call, if any has. */
export const authorsOf = (input: unknown) => (rewrittenBy(input).length > 0 ? rewrittenBy(input) : undefined)

type Work<R> = Effect.Effect<PathResult, TurnError, R>

const interrupted: PathResult = {
  status: "unknown",
  content: "The tool was interrupted, and cannot safely be run again. It may or may not have taken effect."
}

/** Runs the first piece of work that it is given. Any other gets the outcome of the first. */
export class Once {
  #first: Deferred.Deferred<PathResult, TurnError> | undefined

  /** The first outcome, once there has been a start. */
  get outcome(): Work<never> | undefined {
    return this.#first && Deferred.await(this.#first)
  }

  run<R>(work: Work<R>): Work<R> {
    return Effect.uninterruptibleMask((restore) => {
      if (this.outcome !== undefined) return restore(this.outcome)
      const first = (this.#first = Deferred.makeUnsafe())
      return Effect.onExit(restore(work), (exit) =>
        Deferred.done(
          first,
          Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause) ? Exit.succeed(interrupted) : exit
        )
      )
    })
  }
}
