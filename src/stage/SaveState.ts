import * as Effect from "effect/Effect"
import type { Envelope } from "../core/Envelope.ts"
import type { TurnState } from "../core/TurnState.ts"
import { allRun } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface SaveStateInput {
  readonly envelope: Envelope
  readonly sessionId: string
  readonly state: TurnState
  /** The model stage's output, or as much as had streamed when it failed. */
  readonly output: string
  readonly status: "done" | "waiting" | "failed" | "interrupted"
}

/** Runs once, uninterruptibly, however the model stage ends. It does not run if that stage never began. */
export class SaveState extends Stage.make<SaveState, SaveStateInput, void>()("SaveState", () => Effect.void) {}

export const saveState = allRun(SaveState)
