import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import type { Envelope } from "../core/Envelope.ts"
import { hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"

export interface LoadStateInput {
  readonly envelope: Envelope
  readonly sessionId: string
}

type Values = Readonly<Record<string, unknown>>

/** Gives the values that a turn's fresh state starts with. */
export class LoadState extends Stage.make<LoadState, LoadStateInput, Values>()("LoadState", () => Effect.succeed({})) {}

/** All answers are merged, and the earlier wins a key. */
export const loadState = hook(LoadState, (handler: MayAnswer<LoadStateInput, Values>) =>
  Effect.fnUntraced(function* (input, next) {
    const own = yield* answer(() => handler(input))
    const rest = yield* next(input)
    return isAnswer(own) ? { ...rest, ...own } : rest
  })
)
