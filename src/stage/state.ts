/** The stages that load a turn's state and save it. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { answer } from "../core/Answer.ts"
import type { Envelope } from "../core/Envelope.ts"
import { InvalidInput } from "../core/Errors.ts"
import { Saved, type TurnState } from "../core/TurnState.ts"
import { lastOf } from "../tape/lastOf.ts"
import type { Tape } from "../tape/Tape.ts"
import { allRun, hook, isAnswer, type MayAnswer } from "./Hook.ts"
import * as Stage from "./Stage.ts"
import { Turn } from "./Turn.ts"

/** The input of the `LoadState` stage, and of `loadState` hooks. */
export interface LoadStateInput {
  readonly envelope: Envelope
  readonly session: string
}

type Values = Readonly<Record<string, unknown>>

/** The durable values, as the tape last recorded them. */
const savedOn = ({ entries }: Tape) => lastOf(entries, "state")?.values ?? {}

/**
 * The stage that gives the values which a turn's fresh state starts with. The default gives those of the durable keys.
 */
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

/** The input of the `SaveState` stage, and of `saveState` hooks. */
export interface SaveStateInput {
  readonly envelope: Envelope
  readonly session: string
  readonly state: TurnState
  /** The model stage's output, or as much as had streamed when it failed. */
  readonly output: string
  readonly status: "done" | "waiting" | "failed" | "interrupted"
}

/** The durable values, if the turn has changed any since the tape last recorded them. */
export const unsavedIn = Effect.fnUntraced(function* (state: TurnState, tape: Tape) {
  const { used } = state["~durable"]
  if (used.length === 0) return undefined
  const encoded = yield* Effect.forEach(used, ({ name, codec, value }) =>
    Effect.mapBoth(Schema.encodeUnknownEffect(codec)(value), {
      onSuccess: (json) => [name, json] as const,
      onFailure: ({ message }) => new InvalidInput({ message: `The state "${name}" cannot be saved: ${message}` })
    })
  )
  const values = { ...savedOn(tape), ...Object.fromEntries(encoded) }
  return isDeepStrictEqual(values, savedOn(tape)) ? undefined : values
})

const saveDurable = Effect.fnUntraced(function* ({ state }: SaveStateInput) {
  for (const name of state["~durable"].unreadable) {
    yield* Effect.logWarning(
      `The saved state "${name}" no longer fits its Schema, so it started again from its initial value.`
    )
  }
  const { tape } = yield* Turn
  const values = yield* unsavedIn(state, tape)
  if (values !== undefined) yield* tape.append({ kind: "state", values })
})

/**
 * The stage that saves a turn's state. The default saves the durable keys, after the hooks have run. It runs once for
 * each attempt, uninterruptibly, however the `RunModel` stage ends, but not if that stage never began.
 */
export class SaveState extends Stage.make<SaveState, SaveStateInput, void>()("SaveState", saveDurable) {}

export const saveState = allRun(SaveState)
