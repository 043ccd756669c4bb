/** Takes today's agents through a recorded session, as far as the first difference. */
import * as Effect from "effect/Effect"
import { type ConfigurationError, InvalidInput, type PluginError } from "../../core/Errors.ts"
import type { TapesError } from "../../tape/operations/sessions.ts"
import type { Subject } from "../simulation/simulation.ts"
import { type Testing, testing } from "../subjectTypes.ts"
import { attemptsOf } from "./attempts.ts"
import type { ReplayDiffers } from "./difference.ts"
import { Player } from "./Player.ts"
import { load, type Names, type Recording } from "./recording.ts"
import { openToReplay } from "./runtime.ts"
import { makeTools } from "./tools.ts"

/** The result of `Test.replay`: how many turns and requests were replayed and found the same. */
export interface Replayed {
  readonly turns: number
  readonly requests: number
}

const run = Effect.fnUntraced(function* (subject: Subject, recording: Recording, names: Names = {}) {
  const { id, entries, before } = yield* load(recording, names)
  const attempts = [...attemptsOf(entries)].filter(({ prompt }) => prompt !== undefined)
  if (attempts[0] === undefined) {
    return yield* new InvalidInput({
      message: "The recording has no turn with a message, so there is nothing to replay."
    })
  }

  const { play } = yield* openToReplay(subject, { at: new Player(attempts[0]).now })
  let requests = 0
  for (const attempt of attempts) {
    const player = new Player(attempt)
    yield* play({ id, store: yield* before(attempt.entries[0]!), player, tools: makeTools(player) })
    if (player.difference !== undefined) return yield* player.difference
    requests += player.compared
  }
  return { turns: new Set(attempts.map(({ turn }) => turn)).size, requests } satisfies Replayed
}, Effect.scoped)

/**
 * Replays a recorded session with today's agents and plugins, and fails at the first thing that they do differently.
 * It needs no model, and runs no tool's handler.
 */
export const replay: Testing<
  [recording: Recording, names?: Names],
  Replayed,
  ReplayDiffers | TapesError | PluginError | ConfigurationError
> = testing(run)
