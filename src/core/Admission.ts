import * as Schema from "effect/Schema"
import type { ErrorJson } from "./Errors.ts"

export const AdmissionSchema = Schema.Struct({
  action: Schema.Literals(["process", "drop", "follow_up", "steer"]),
  reason: Schema.optional(Schema.String)
})

/**
 * What the router does with a message that arrives. On a session with nothing running, all but `drop` start its turn.
 */
export type Admission = typeof AdmissionSchema.Type

/** Makes the decision of a channel's `admit` or of an `admitMessage` hook: `process`, `followUp`, `steer` or `drop`. */
export const Admission = {
  /**
   * Answers the message now. On a busy session the turn runs on a fork, and the exchange joins the session afterwards.
   */
  process: { action: "process" } as Admission,
  /** Queues the message for a turn of its own, after those before it. */
  followUp: { action: "follow_up" } as Admission,
  /** Adds the message to the running turn, before the next model call. */
  steer: { action: "steer" } as Admission,
  /** Gives the message no turn. The reason is recorded, and the message is not. */
  drop: (reason?: string): Admission => ({ action: "drop", reason })
}

/** How much work a session has at one moment: its running turns and its queued messages. */
export interface Snapshot {
  readonly session: string
  readonly isRunning: boolean
  /** How many turns are running, those on the session's forks included. */
  readonly runningCount: number
  /** How many messages wait for a turn. */
  readonly pendingCount: number
  /** How many steers the running turn has not yet taken. */
  readonly steeringCount: number
  /** Why the session's work failed at the last try. The work is still queued. */
  readonly problem?: ErrorJson | undefined
  /** When the failed work is due for another try, in milliseconds since the epoch. */
  readonly retryAt?: number | undefined
}
