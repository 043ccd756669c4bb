/** Compaction that a person asks for, between turns. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { compact } from "../agent/compaction.ts"
import { contextTokensOf } from "../agent/Limits.ts"
import { ofMessages } from "../agent/size.ts"
import { viewOf } from "../agent/View.ts"
import { InvalidInput } from "../core/Errors.ts"
import { Turn } from "../stage/Turn.ts"
import { sinceAnchor } from "../tape/anchors.ts"
import { messagesOf } from "../tape/conversation.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { Progress } from "./Progress.ts"

export const compactNow = Effect.fnUntraced(function* (progress: Progress, tape: HeldTape) {
  const refuse = (why: string) =>
    new InvalidInput({ message: `Session "${tape.id.session}" was not compacted: ${why}.` })
  if (viewOf(tape.entries).openCalls.length > 0) return yield* refuse("its last turn has calls with no result")
  const { running, turn } = progress
  Object.assign(running, { tape })
  running.meter.begin(turn.id, [], yield* Clock.Clock)
  progress.stage = "ModelCall"
  const limit = yield* contextTokensOf(running.agent.limits, running.agent.model)
  // Twice the size leaves the whole conversation room in the transcript.
  const room = Math.min(limit, 2 * ofMessages(messagesOf(sinceAnchor(tape.entries))))
  const compacting = compact(running, viewOf([]), { room, least: 0 }, () => Effect.void)
  const why = yield* Effect.provideService(compacting, Turn, { ...turn, tape })
  return why === undefined ? { id: turn.id, isNew: false } : yield* refuse(why)
})
