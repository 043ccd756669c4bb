/** The stages that say what the model is told: the user's prompt, the system prompt and the conversation. */
import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import * as Envelope from "../core/Envelope.ts"
import type { Content, Message } from "../core/Message.ts"
import type { TurnState } from "../core/TurnState.ts"
import { messagesOf } from "../tape/context/conversation.ts"
import type { Entry } from "../tape/Entry.ts"
import { firstAnswer, hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

/** The input of the `BuildPrompt` stage, and of `buildPrompt` hooks. */
export interface BuildPromptInput {
  readonly envelope: Envelope.Envelope
  readonly session: string
  readonly state: TurnState
}

/**
 * The stage that makes the turn's prompt, which is what the user says. The default, or an empty prompt, gives the
 * envelope's content.
 */
export class BuildPrompt extends Stage.make<BuildPrompt, BuildPromptInput, Content>()("BuildPrompt", ({ envelope }) =>
  Effect.succeed(Envelope.content(envelope))
) {}

export const buildPrompt = firstAnswer(BuildPrompt)

/** The input of the `SystemPrompt` stage, and of `systemPrompt` hooks. */
export interface SystemPromptInput {
  readonly prompt: Content
  readonly state: TurnState
  /** The agent's own prompt, its plugins' fragments, then what the hooks so far have added. */
  readonly fragments: ReadonlyArray<string>
}

/** The stage that makes the system prompt, once a turn. */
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

/** The input of the `BuildContext` stage: the entries from which a request's messages are made. */
export interface BuildContextInput {
  /** The entries since the last anchor. */
  readonly entries: ReadonlyArray<Entry>
  /** How many replies this turn has had. */
  readonly step: number
}

/** The output of the `BuildContext` stage: the messages of the next model request. */
export interface ModelContext {
  readonly messages: ReadonlyArray<Message>
  /** A user message to send after tool results. The loop records it, so later requests hold it too. */
  readonly continuation?: Content | undefined
}

/** The stage that turns the tape's entries into the messages of the next model request. */
export class BuildContext extends Stage.make<BuildContext, BuildContextInput, ModelContext>()("BuildContext", (input) =>
  Effect.succeed({ messages: messagesOf(input.entries) })
) {}

/** The first answer gives the messages. The rest of the chain still runs, since it may have a continuation. */
export const buildTapeContext = hook(BuildContext, (handler: MayAnswer<BuildContextInput, ReadonlyArray<Message>>) =>
  Effect.fnUntraced(function* (input, next) {
    const messages = yield* answer(() => handler(input))
    const context = yield* next(input)
    return isAnswer(messages) ? { ...context, messages } : context
  })
)

/** Asked before each step but the first. The first answer wins. */
export const continuePrompt = hook(BuildContext, (handler: MayAnswer<BuildContextInput, Content>) =>
  Effect.fnUntraced(function* (input, next) {
    const continuation = input.step > 0 ? yield* answer(() => handler(input)) : undefined
    const context = yield* next(input)
    return isAnswer(continuation) ? { ...context, continuation } : context
  })
)
