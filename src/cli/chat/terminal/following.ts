/** Keeps the screen up to date with what a turn's own events do not say: its calls' output, and the session's gauges. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Stream from "effect/Stream"
import { isDeepStrictEqual } from "node:util"
import { Router } from "../../../channel/Router.ts"
import { noUsage } from "../../../core/Usage.ts"
import { type Conversation, tapeOf } from "../Conversation.ts"
import { gaugesOf } from "../gauges.ts"
import type { Display } from "./Display.ts"

/** A job may end, or another process set a timer, with no event to say so. */
const AT_LEAST_EVERY = "1 second"

/** Follows the conversation's present session for the scope. Only a turn that starts after this reports its output. */
export const follow = Effect.fnUntraced(function* (display: Display, conversation: Conversation) {
  const id = tapeOf(conversation)
  const activity = yield* Router.use((router) => router.watch({ ...id, include: ["progress", "child"] }))
  const changed = Latch.makeUnsafe()
  yield* display.set({ gauges: undefined })

  yield* Stream.runForEach(activity, (each) => {
    const event = each.kind === "event" ? each.event : undefined
    if (event?.kind === "progress" || event?.kind === "child") return Effect.sync(() => display.turn?.progress(event))
    return event !== undefined && "delta" in event ? Effect.void : changed.open
  }).pipe(Effect.forkScoped)

  yield* gaugesOf(id, conversation.models.model, conversation.settings.contextTokens).pipe(
    Effect.orElseSucceed(() => ({ usage: noUsage, cost: 0, background: ["the store cannot be read"] })),
    Effect.flatMap((gauges) => (isDeepStrictEqual(gauges, display.gauges) ? Effect.void : display.set({ gauges }))),
    Effect.andThen(Effect.timeoutOption(changed.await, AT_LEAST_EVERY)),
    Effect.andThen(changed.close),
    Effect.forever,
    Effect.forkScoped
  )
})
