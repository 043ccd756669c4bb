import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import type { Content, Message } from "../core/Message.ts"
import { messagesOf } from "../tape/conversation.ts"
import type { Entry } from "../tape/Entry.ts"
import { hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface BuildContextInput {
  /** The entries since the last anchor. */
  readonly entries: ReadonlyArray<Entry>
  /** How many replies this turn has had. */
  readonly step: number
}

export interface ModelContext {
  readonly messages: ReadonlyArray<Message>
  /** Said in the user's place after tool results. The loop records it, so later requests hold it too. */
  readonly continuation?: Content | undefined
}

/** Gives the messages of the next request. */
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
