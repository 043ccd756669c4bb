import * as Effect from "effect/Effect"
import { answer } from "../core/Answer.ts"
import type { Envelope } from "../core/Envelope.ts"
import { Saved } from "../core/TurnState.ts"
import { lastOf } from "../tape/lastOf.ts"
import type { Tape } from "../tape/Tape.ts"
import { hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"
import { Turn } from "./Turn.ts"

export interface LoadStateInput {
  readonly envelope: Envelope
  readonly session: string
}

type Values = Readonly<Record<string, unknown>>

/** The durable values, as the tape last recorded them. */
export const savedOn = ({ entries }: Tape) => lastOf(entries, "state")?.values ?? {}

/** Gives the values that a turn's fresh state starts with. The default gives the durable ones. */
export class LoadState extends Stage.make<LoadState, LoadStateInput, Values>()("LoadState", () =>
  Turn.useSync(({ tape }) =>
    Object.fromEntries(Object.entries(savedOn(tape)).map(([name, json]) => [name, new Saved(json)]))
  )
) {}

/** All answers are merged, and the earlier wins a key. */
export const loadState = hook(LoadState, (handler: MayAnswer<LoadStateInput, Values>) =>
  Effect.fnUntraced(function* (input, next) {
    const own = yield* answer(() => handler(input))
    const rest = yield* next(input)
    return isAnswer(own) ? { ...rest, ...own } : rest
  })
)
