import * as Schema from "effect/Schema"
import type { ErrorJson } from "./Errors.ts"

export const AdmissionSchema = Schema.Struct({
  action: Schema.Literals(["process", "drop", "follow_up", "steer"]),
  reason: Schema.optional(Schema.String)
})

/** What becomes of a message that arrives. On a session with nothing running, all but `drop` start its turn. */
export type Admission = typeof AdmissionSchema.Type

/** The decisions that a channel or an `admitMessage` hook can make. */
export const Admission = {
  /** Answer it now. On a busy session that is on a fork, and the exchange joins the session afterwards. */
  process: { action: "process" } as Admission,
  /** Give it a turn after those before it. */
  followUp: { action: "follow_up" } as Admission,
  /** Say it in the running turn, before the next model call. */
  steer: { action: "steer" } as Admission,
  /** Give it no turn. The reason is recorded, and the message is not. */
  drop: (reason?: string): Admission => ({ action: "drop", reason })
}

/** A session's work at one moment. */
export interface Snapshot {
  readonly session: string
  readonly isRunning: boolean
  /** Its turn, and those on its forks. */
  readonly runningCount: number
  /** Messages that wait for a turn. */
  readonly pendingCount: number
  /** Steers that the running turn has not yet taken. */
  readonly steeringCount: number
  /** Why its work could not be done at the last try. The work is still queued. */
  readonly problem?: ErrorJson | undefined
  /** When that work is due for another try, in milliseconds since the epoch. */
  readonly retryAt?: number | undefined
}
