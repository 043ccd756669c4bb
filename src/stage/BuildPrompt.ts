import * as Effect from "effect/Effect"
import * as Envelope from "../core/Envelope.ts"
import type { Content } from "../core/Message.ts"
import type { TurnState } from "../core/TurnState.ts"
import { firstAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface BuildPromptInput {
  readonly envelope: Envelope.Envelope
  readonly session: string
  readonly state: TurnState
}

/** Gives what the user says in this turn. An empty prompt stands for the envelope's content. */
export class BuildPrompt extends Stage.make<BuildPrompt, BuildPromptInput, Content>()("BuildPrompt", ({ envelope }) =>
  Effect.succeed(Envelope.content(envelope))
) {}

export const buildPrompt = firstAnswer(BuildPrompt)
