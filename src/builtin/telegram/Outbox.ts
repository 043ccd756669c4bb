/** Writes to chats, no faster than Telegram allows. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Semaphore from "effect/Semaphore"
import { type Bot, withRetries, type TelegramError } from "./Bot.ts"
import type { Page } from "./pages.ts"
import { isGroup, type Place } from "./Place.ts"

/** In milliseconds: one write a second to a chat, 20 a minute to a group, and 30 a second in all. */
const PAUSE = { chat: 1_000, group: 3_100, all: 35 }

class Lane {
  readonly lock = Semaphore.makeUnsafe(1)
  /** When the pause after the last write ends. */
  restedAt = 0
  /** When the wait that a 429 asked for ends. */
  freeAt = 0
  /** Why Telegram last refused a styled page. */
  refusal = ""
}

const sleepUntil = (time: (now: number) => number) =>
  Effect.flatMap(Clock.currentTimeMillis, (now) => {
    const wait = time(now) - now
    return wait > 0 ? Effect.sleep(wait) : Effect.void
  })

// A preview would have Telegram fetch any address that a model can be led to write.
const bodyOf = ({ text, entities = [], buttons }: Page) => ({
  text: text.toWellFormed(),
  entities,
  link_preview_options: { is_disabled: true },
  ...(buttons && { reply_markup: { inline_keyboard: buttons } })
})

const addressOf = ({ chat, topic }: Place) => ({ chat_id: chat, ...(topic && { message_thread_id: topic }) })

export const makeOutbox = Effect.fnUntraced(function* ({ call }: Bot) {
  const sideRequests = yield* FiberMap.make<string>()
  const lanes = new Map<number, Lane>()
  const laneOf = (chat: number) => lanes.get(chat) ?? lanes.set(chat, new Lane()).get(chat)!
  let lastSlot = 0

  /** One writer has a chat at a time, so that a reply's messages stay together. */
  const alone = <A, E>({ chat }: Place, work: Effect.Effect<A, E>) => laneOf(chat).lock.withPermit(work)

  const rested = ({ chat }: Place) => sleepUntil(() => Math.max(laneOf(chat).restedAt, laneOf(chat).freeAt))

  const heeding = <A>(lane: Lane, request: Effect.Effect<A, TelegramError>) =>
    Effect.tapError(request, ({ retryAfter = 0 }) =>
      Effect.map(Clock.currentTimeMillis, (now) => (lane.freeAt = Math.max(lane.freeAt, now + retryAfter * 1000)))
    )

  const paced = <A>(place: Place, request: Effect.Effect<A, TelegramError>) => {
    const lane = laneOf(place.chat)
    const pause = isGroup(place.chat) ? PAUSE.group : PAUSE.chat
    const rest = Effect.map(Clock.currentTimeMillis, (now) => (lane.restedAt = now + pause))
    return rested(place).pipe(
      Effect.andThen(sleepUntil((now) => (lastSlot = Math.max(now, lastSlot + PAUSE.all)))),
      Effect.andThen(Effect.ensuring(heeding(lane, request), rest))
    )
  }

  /** Writes a page, and again without its styles if Telegram refuses it. A repeated refusal is logged once. */
  const write = <A>(place: Place, page: Page, request: (page: Page) => Effect.Effect<A, TelegramError>) =>
    Effect.catchIf(
      paced(place, request(page)),
      ({ code, message }) => code === 400 && Boolean(page.entities?.length) && !/not (modified|found)/.test(message),
      ({ message }) => {
        const lane = laneOf(place.chat)
        const warn = lane.refusal === message ? Effect.void : Effect.logWarning(`${message} Sending it as plain text.`)
        lane.refusal = message
        return Effect.andThen(warn, paced(place, request({ ...page, entities: [] })))
      }
    )

  const post = (place: Place, page: Page) => {
    const { replyTo } = place
    const reply = replyTo && { reply_parameters: { message_id: replyTo, allow_sending_without_reply: true } }
    const request = (page: Page) => call("sendMessage", { ...addressOf(place), ...bodyOf(page), ...reply })
    return Effect.map(write(place, page, request), (sent) => sent.message_id)
  }

  /** Puts a page in place of a message, or in a new one if there is none or it is gone. It does not wait out a failure. */
  const put = (place: Place, page: Page, id?: number): Effect.Effect<number, TelegramError> =>
    id === undefined
      ? post(place, page)
      : write(place, page, (page) =>
          call("editMessageText", { chat_id: place.chat, message_id: id, ...bodyOf(page) })
        ).pipe(
          Effect.as(id),
          Effect.catchIf(
            ({ code }) => code === 400,
            ({ message }) => (message.includes("not modified") ? Effect.succeed(id) : post(place, page))
          )
        )

  /** Sends pages in order. The first takes the place of the message that `over` names, once the chat is free. */
  const deliver = (place: Place, pages: ReadonlyArray<Page>, over?: () => number | undefined) =>
    alone(
      place,
      Effect.forEach(pages, (page, index) =>
        withRetries(index === 0 ? put(place, page, over?.()) : post({ ...place, replyTo: undefined }, page))
      )
    )

  /** Work that nobody waits for. It is left out if the same is still to be done, so it cannot pile up. */
  const sideRequest = (key: ReadonlyArray<unknown>, work: Effect.Effect<unknown, TelegramError>) =>
    Effect.asVoid(
      FiberMap.run(
        sideRequests,
        JSON.stringify(key),
        Effect.catch(work, ({ message }) => Effect.logWarning(message)),
        { onlyIfMissing: true }
      )
    )

  return {
    alone,
    rested,
    put,
    deliver,
    sideRequest,
    /** Says a line of the channel's own. */
    notify: (place: Place, text: string) => sideRequest([place.chat, place.topic, text], deliver(place, [{ text }])),
    /** Gives a message other buttons, or none. */
    setButtons: (place: Place, id: number, buttons: NonNullable<Page["buttons"]>) => {
      const edit = { chat_id: place.chat, message_id: id, reply_markup: { inline_keyboard: buttons } }
      const editing = alone(place, withRetries(paced(place, call("editMessageReplyMarkup", edit))))
      return sideRequest([place.chat, id], Effect.ignore(editing))
    },
    typing: (place: Place) => {
      const lane = laneOf(place.chat)
      const action = heeding(lane, call("sendChatAction", { ...addressOf(place), action: "typing" }))
      return Effect.flatMap(Clock.currentTimeMillis, (now) => (now < lane.freeAt ? Effect.void : Effect.ignore(action)))
    }
  }
})

export type Outbox = Effect.Success<ReturnType<typeof makeOutbox>>
