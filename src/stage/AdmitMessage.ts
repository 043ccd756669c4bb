import * as Effect from "effect/Effect"
import { Admission, type Snapshot } from "../core/Admission.ts"
import type { Envelope } from "../core/Envelope.ts"
import { firstAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface AdmitMessageInput {
  readonly envelope: Envelope
  readonly session: string
  readonly snapshot: Snapshot
}

/** Says what becomes of a message that comes through the router. The default follows up while a turn runs. */
export class AdmitMessage extends Stage.make<AdmitMessage, AdmitMessageInput, Admission>()(
  "AdmitMessage",
  ({ snapshot }) => Effect.succeed(snapshot.isRunning ? Admission.followUp : Admission.process)
) {}

export const admitMessage = firstAnswer(AdmitMessage)
