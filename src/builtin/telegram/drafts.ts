/** Shows a turn as it goes: that the bot is typing, and the reply so far. The turn never waits for either. */
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Inbound } from "../../channel/index.ts"
import { clip, type StreamEvent } from "../../core/index.ts"
import { withRetries } from "./Bot.ts"
import type { Settings } from "./config.ts"
import type { Outbox } from "./Outbox.ts"
import { isVisible, MAX_TEXT, styled } from "./pages.ts"
import { type Place, placeFor } from "./Place.ts"

/** It ends a draft, so that one which is cut off does not pass for a reply. */
const MORE = " …"

/** It ends one that no reply will replace. */
const STOPPED = " … (stopped)"

/** How long a channel that closes waits for its drafts to say so. It is more than a group's pause between writes. */
const LAST_EDITS = "4 seconds"

/** What the model has said in its latest step. */
class Draft {
  text = ""
  /** The text of the message, once there is one. */
  shown = ""
  messageId: number | undefined
  isOpen = true
  hasFailed = false
  #isStepOver = false
  readonly place: Place

  constructor(place: Place) {
    this.place = place
  }

  take(event: StreamEvent) {
    if (event.kind === "text") {
      this.text = (this.#isStepOver ? "" : this.text) + event.delta
      this.#isStepOver = false
    } else if (event.kind === "error" && event.retrying) this.text = ""
    else if (event.kind === "tool_call" || (event.kind === "usage" && !event.agent)) this.#isStepOver = true
    else if (event.kind === "final") this.hasFailed = event.status === "failed"
  }
}

const keyOf = ({ namespace, session }: Inbound) => JSON.stringify([namespace, session])

export const makeDrafts = Effect.fnUntraced(function* (outbox: Outbox, { stream }: Settings) {
  // It closes last, so that a draft which is on its way can still be marked.
  const scope = yield* Scope.fork(yield* Effect.scope)
  const drafts = new Map<string, Draft>()
  const stopping = yield* FiberSet.make()
  yield* Effect.addFinalizer(() => Effect.timeoutOption(FiberSet.awaitEmpty(stopping), LAST_EDITS))

  const paint = (place: Place, draft: Draft) =>
    Effect.suspend(() => {
      const text = clip(draft.text, MAX_TEXT - MORE.length).trimEnd()
      if (!draft.isOpen || text === draft.shown || (draft.messageId === undefined && !isVisible(text)))
        return Effect.void
      const page = styled(text)
      return Effect.map(outbox.put(place, { ...page, text: page.text + MORE }, draft.messageId), (messageId) =>
        Object.assign(draft, { messageId, shown: text })
      )
    })

  /** A reply that is quick has no draft. One edit that fails does not matter, since the next has all the text. */
  const keepPainted = (place: Place, draft: Draft) =>
    outbox
      .alone(place, Effect.andThen(outbox.rested(place), paint(place, draft)))
      .pipe(Effect.ignore, Effect.delay("1 second"), Effect.repeat({ while: () => draft.isOpen }))

  const stop = (draft: Draft) => {
    const { place } = draft
    const mark = Effect.suspend(() => {
      if (draft.messageId === undefined) return Effect.void
      const page = styled(clip(draft.shown, MAX_TEXT - STOPPED.length))
      return Effect.ignore(withRetries(outbox.put(place, { ...page, text: page.text + STOPPED }, draft.messageId)))
    })
    return FiberSet.run(stopping, outbox.alone(place, mark))
  }

  /** Telegram shows it for five seconds. */
  const keepTyping = (place: Place) => Effect.forever(Effect.andThen(outbox.typing(place), Effect.sleep("4 seconds")))

  const begin = Effect.fnUntraced(function* (place: Place, key: string) {
    const draft = new Draft(place)
    yield* Effect.forkScoped(keepTyping(place))
    if (!stream) return undefined
    // A turn that the store failed is taken again, and no failure is sent.
    const earlier = drafts.get(key)
    if (earlier !== undefined) yield* stop(earlier)
    drafts.set(key, draft)
    yield* Effect.addFinalizer(() =>
      Effect.suspend(() => {
        draft.isOpen = false
        // A reply has taken its draft by now. A failure is sent after its turn's events have ended.
        return !draft.hasFailed && drafts.delete(key) ? stop(draft) : Effect.void
      })
    )
    // It is never interrupted with the turn: a message that is on its way must still be known, to be replaced.
    yield* Effect.forkIn(keepPainted(place, draft), scope)
    return draft
  })

  return {
    follow: (events: Stream.Stream<StreamEvent>, inbound: Inbound): Stream.Stream<unknown> => {
      const place = placeFor(inbound.envelope.chatId, inbound)
      if (place === undefined) return Stream.empty
      return Stream.unwrap(
        Effect.map(begin(place, keyOf(inbound)), (draft) => Stream.map(events, (event) => draft?.take(event)))
      )
    },
    /** Stops a turn's draft, and hands it over to be replaced. */
    close: (inbound: Inbound): Pick<Draft, "text" | "messageId"> | undefined => {
      const draft = drafts.get(keyOf(inbound))
      drafts.delete(keyOf(inbound))
      return draft && Object.assign(draft, { isOpen: false })
    }
  }
})

export type Drafts = Effect.Success<ReturnType<typeof makeDrafts>>
