/** The turns of a chat at a terminal: showing, starting, steering and cancelling them. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { Router } from "../../../channel/Router.ts"
import type { Part } from "../../../core/Message.ts"
import type { StreamEvent } from "../../../core/StreamEvent.ts"
import { Inbox, keyOf } from "../../../session/Inbox.ts"
import { TapeStore } from "../../../tape/TapeStore.ts"
import { fileIn } from "../../turn/attached.ts"
import { type Conversation, submit, tapeOf } from "../Conversation.ts"
import { note, problem, said } from "../render/parts.ts"
import { TurnView } from "../render/TurnView.ts"
import type { Display } from "./Display.ts"

/** Prints the messages that no longer wait, so that each stands where the model heard it. */
const catchUp = Effect.fnUntraced(function* (display: Display, conversation: Conversation) {
  const { unheard } = display
  if (unheard.length === 0) return
  const store = yield* Effect.provideContext(TapeStore, conversation.runtime.services)
  const waiting = (yield* Inbox.read(store, tapeOf(conversation))).line.slice(1).map(keyOf)
  const heard = unheard.filter(({ key }) => !waiting.includes(keyOf({ kind: "message", id: key })))
  for (const { text } of heard) yield* display.print((look) => said(look, text))
  yield* display.set({ unheard: display.unheard.filter((each) => !heard.includes(each)) })
})

export const showTurn = Effect.fnUntraced(function* (
  display: Display,
  events: Stream.Stream<StreamEvent>,
  conversation: Conversation
) {
  const turn = new TurnView(display.screen, yield* Clock.currentTimeMillis)
  const take = (batch: ReadonlyArray<StreamEvent>) =>
    Effect.andThen(
      turn.isReplying ? Effect.void : catchUp(display, conversation),
      Effect.map(Clock.currentTimeMillis, (now) => {
        for (const event of batch) turn.take(event, now)
        display.screen.stale.openUnsafe()
      })
    )
  const close = Effect.flatMap(Clock.currentTimeMillis, (now) => {
    turn.close(now)
    return display.set({ turn: undefined })
  })
  yield* Effect.andThen(display.set({ turn }), catchUp(display, conversation))
  yield* Effect.ensuring(Stream.runForEachArray(events, take), close)
})

export const say = Effect.fnUntraced(function* (
  display: Display,
  conversation: Conversation,
  text: string,
  attached: ReadonlyArray<Part> = [],
  isShown = false
) {
  const names = attached.flatMap(fileIn).map(({ name, real }) => (real === name ? name : `${name}, a link to ${real}`))
  const isFirst = display.turn === undefined
  const echo = display.print((look) => [
    ...(isShown ? [] : said(look, text)),
    ...names.flatMap((name) => note(look, `Attached ${name}`))
  ])
  if (isFirst) yield* echo
  const { action, key, reason } = yield* submit(conversation, text, attached)
  if (action === "drop") yield* display.print((look) => problem(look, reason ?? "The message was not admitted."))
  else if (!isFirst) yield* action === "process" ? echo : display.set({ unheard: [...display.unheard, { key, text }] })
})

/** Stops the session's work. What the turn had not heard goes back into the draft. */
export const cancel = Effect.fnUntraced(function* (display: Display, conversation: Conversation) {
  const router = yield* Router
  yield* catchUp(display, conversation)
  const texts = [...display.unheard.map(({ text }) => text), display.draft.text]
  display.draft.text = texts.filter(Boolean).join("\n")
  yield* display.set({ unheard: [] })
  yield* router.quit(tapeOf(conversation))
  yield* router.idle(tapeOf(conversation))
})
