import * as Data from "effect/Data"
import type { Envelope } from "./Envelope.ts"
import { errorJson } from "./Errors.ts"
import type { Content } from "./Message.ts"
import type { Pending } from "./StreamEvent.ts"
import type { TurnState } from "./TurnState.ts"
import type { Usage } from "./Usage.ts"

/** What one inbound came to. A turn that failed has no result: its error is in the error channel. */
export interface TurnResult {
  readonly namespace: string
  readonly session: string
  readonly turnId: string
  /** The agent that the conversation has been handed to, if it has been. */
  readonly handedTo?: string
  readonly status: "done" | "waiting"
  readonly prompt: Content
  readonly output: string
  /** The output limit that you set cut the output short. */
  readonly truncated?: boolean
  readonly outbounds: ReadonlyArray<Envelope>
  /** The state that the outbounds were rendered from. */
  readonly state: TurnState
  /** Of this turn and all its children. */
  readonly usage: Usage
  /** What that cost, at the runtime's `prices` or else at list prices. `null` is unknown. */
  readonly cost: number | null
  readonly pending: ReadonlyArray<Pending>
}

/** `run` has no answer yet, because the turn waits for a person. */
export class Waiting extends Data.TaggedError("Waiting")<{
  readonly message: string
  readonly namespace: string
  readonly session: string
  readonly pending: ReadonlyArray<Pending>
}> {
  readonly kind = "temporary"
  override toJSON = () => errorJson(this)
}
