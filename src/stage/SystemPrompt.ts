import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import type { Content } from "../core/Message.ts"
import type { TurnState } from "../core/TurnState.ts"
import { hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface SystemPromptInput {
  readonly prompt: Content
  readonly state: TurnState
  /** The agent's own prompt, its plugins' fragments, then what the hooks so far have added. */
  readonly fragments: ReadonlyArray<string>
}

/** Gives the system prompt, once a turn. */
export class SystemPrompt extends Stage.make<SystemPrompt, SystemPromptInput, string>()("SystemPrompt", (input) =>
  Effect.succeed(input.fragments.filter((fragment) => fragment.trim() !== "").join("\n\n"))
) {}

export const systemPrompt = hook(
  SystemPrompt,
  (handler: MayAnswer<SystemPromptInput, string>) => (input, next) =>
    Effect.flatMap(
      answer(() => handler(input)),
      (fragment) => {
        if (!isAnswer(fragment)) return next(input)
        if (typeof fragment !== "string") return Effect.die(new TypeError("it must answer with a string"))
        return next({ ...input, fragments: [...input.fragments, fragment] })
      }
    )
)
