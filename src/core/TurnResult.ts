import * as Data from "effect/Data"
import type { Envelope } from "./Envelope.ts"
import { errorJson } from "./Errors.ts"
import type { Content } from "./Message.ts"
import type { Pending } from "./StreamEvent.ts"
import type { TurnState } from "./TurnState.ts"
import type { Usage } from "./Usage.ts"

/**
 * The result of a turn that is done or is waiting. A turn that failed has no result: its error is in the error channel.
 */
export interface TurnResult {
  readonly namespace: string
  readonly session: string
  readonly turnId: string
  /** The agent that the conversation has been handed to, if it has been. */
  readonly handedTo?: string
  /** `waiting` if the turn has stopped to wait, as for an approval. */
  readonly status: "done" | "waiting"
  /** What the user said, as the `BuildPrompt` stage gave it. */
  readonly prompt: Content
  /** The answer's text or, if the turn is waiting, the reason. */
  readonly output: string
  /** Whether the output limit that you set cut the output short. */
  readonly truncated?: boolean
  /** The envelopes that the `RenderOutbound` stage made for sending. */
  readonly outbounds: ReadonlyArray<Envelope>
  /** The state that the outbounds were rendered from. */
  readonly state: TurnState
  /** The tokens that this turn and its children used. A child in the background is in neither this nor `cost`. */
  readonly usage: Usage
  /** What this turn and its children cost, at the runtime's `prices` or else at list prices. `null` is unknown. */
  readonly cost: number | null
  /** The calls that wait for a person's answer. */
  readonly pending: ReadonlyArray<Pending>
}

/**
 * The error of `agent.run` when the turn has stopped to wait, and has no answer yet. `pending` lists the calls that
 * wait for a person: answer them with `agent.approve` or `agent.deny`.
 */
export class Waiting extends Data.TaggedError("Waiting")<{
  readonly message: string
  readonly namespace: string
  readonly session: string
  readonly pending: ReadonlyArray<Pending>
}> {
  readonly kind = "temporary"
  override toJSON = () => errorJson(this)
}
