/** What a simulated model answers when its replies have run out. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { MountedAgent } from "../../agent/MountedAgent.ts"
import { codecOf } from "../../agent/tools/parameters.ts"

export const DONE = "Done."

/** A small value that fits the agent's `output`, always the same. Where none can be generated, the turn fails on `DONE`. */
export const lastWordOf = ({ output }: MountedAgent): Effect.Effect<string> => {
  if (output === undefined) return Effect.succeed(DONE)
  const codec = codecOf(output.schema)
  return Effect.suspend(() => Arbitrary.sampleEffect(Arbitrary.schema(codec), { count: 1, size: 1, seed: 0 })).pipe(
    Effect.flatMap(([value]) => Schema.encodeEffect(Schema.fromJsonString(codec))(value)),
    Effect.catchDefect(Effect.fail),
    Effect.orElseSucceed(() => DONE)
  )
}
