import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import type { Envelope } from "../core/Envelope.ts"
import { InvalidInput } from "../core/Errors.ts"
import type { TurnState } from "../core/TurnState.ts"
import { allRun } from "./Hook.ts"
import { savedOn } from "./LoadState.ts"
import * as Stage from "./Stage.ts"
import { Turn } from "./Turn.ts"

export interface SaveStateInput {
  readonly envelope: Envelope
  readonly session: string
  readonly state: TurnState
  /** The model stage's output, or as much as had streamed when it failed. */
  readonly output: string
  readonly status: "done" | "waiting" | "failed" | "interrupted"
}

const saveDurable = Effect.fnUntraced(function* ({ state }: SaveStateInput) {
  const { used, unreadable } = state["~durable"]
  if (used.length === 0) return
  for (const name of unreadable) {
    yield* Effect.logWarning(
      `The saved state "${name}" no longer fits its Schema, so it started again from its initial value.`
    )
  }
  const { tape } = yield* Turn
  const encoded = yield* Effect.forEach(used, ({ name, codec, value }) =>
    Effect.mapBoth(Schema.encodeUnknownEffect(codec)(value), {
      onSuccess: (json) => [name, json] as const,
      onFailure: ({ message }) => new InvalidInput({ message: `The state "${name}" cannot be saved: ${message}` })
    })
  )
  const values = { ...savedOn(tape), ...Object.fromEntries(encoded) }
  if (!isDeepStrictEqual(values, savedOn(tape))) yield* tape.append({ kind: "state", values })
})

/**
 * Runs once for each attempt, uninterruptibly, however the model stage ends. It does not run if that stage never
 * began. The default saves the durable keys, after the hooks have had their say.
 */
export class SaveState extends Stage.make<SaveState, SaveStateInput, void>()("SaveState", saveDurable) {}

export const saveState = allRun(SaveState)
