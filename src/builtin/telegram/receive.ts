/** Polls for updates, and takes each to the router. Telegram keeps an update until a later poll confirms it. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { CallbackQuery, Message, Update, User } from "grammy/types"
import type { Approval } from "../../agent/index.ts"
import { Busy, type RouterService } from "../../channel/index.ts"
import { clip, type Content, errorJson, StoreError } from "../../core/index.ts"
import { type Bot, withRetries, TelegramError } from "./Bot.ts"
import type { Settings } from "./config.ts"
import { makeGate } from "./gate.ts"
import { commandIn, contentOf, isFor, wordsIn } from "./messages.ts"
import type { Outbox } from "./Outbox.ts"
import { chatIdOf, type Place, placeOf } from "./Place.ts"
import { type Button, buttonsOn } from "./prompts.ts"

interface Parts {
  readonly bot: Bot
  readonly outbox: Outbox
  readonly router: RouterService
  readonly settings: Settings
}

interface Download {
  /** The message's. */
  readonly id: number
  readonly fiber: Fiber.Fiber<Content | undefined, unknown>
}

interface Progress {
  readonly offset: number | undefined
  readonly taken: ReadonlySet<number>
}

const POLL = { timeout: 25, allowed_updates: ["message", "callback_query"] } as const

/** An album is one message for each photo. */
const ALBUM_PAUSE = "2 seconds"

/** A poll does not wait while an update is unconfirmed, so this is the pause between polls during a download. */
const POLL_PAUSE = "1 second"

const GREETING = "Hello. Send me text or a photo, and I will answer. /cancel stops what I am doing."
const OVER = "That is no longer waiting for an answer."
const OUTCOMES = { approve: "Approved", deny: "Denied", skip: "Skipped", choose: "Answered" }

const callerOf = ({ id }: User) => ({ channel: "telegram", id })

/** What may pass. Then the update is left with Telegram, and comes again. */
const isPassing = (error: unknown) =>
  error instanceof StoreError && (error.kind === "temporary" || error.reason === "io")

export const receive = ({ bot, outbox, router, settings }: Parts) => {
  const { me } = bot
  const admits = makeGate(settings)
  /** For each user in each chat: the session that a hook may have chosen, and the album that is coming. */
  const latest = new Map<string, { readonly session?: string | undefined; readonly album: string | undefined }>()
  /** By chat, the message whose images are being downloaded. */
  const downloads = new Map<string, Download>()

  /** Tells the user what was not taken, and why. */
  const refuse = (place: Place, error: unknown) => {
    const { kind, message } = errorJson(error)
    const isKnown = kind !== "unknown" || error instanceof TelegramError
    return Effect.andThen(
      isKnown && !(error instanceof TelegramError)
        ? Effect.void
        : Effect.logWarning(`A message from Telegram's chat ${place.chat} was not taken: ${message}`),
      outbox.notify(place, `That was not taken. ${isKnown ? clip(message, 1000) : "The details are in the log."}`)
    )
  }

  /** Says whether the answer stands. The buttons give way to one that only shows the outcome. */
  const answer = (prompt: Message, from: User, { id, session, verb }: Button, approval: Approval) =>
    router.answer(id, { ...approval, by: callerOf(from) }, session === undefined ? {} : { session }).pipe(
      Effect.as(true),
      Effect.catchTag(["NotFound", "InvalidInput"], () => Effect.succeed(false)),
      Effect.tap((stands) => {
        const text = stands ? `${OUTCOMES[verb]} by ${clip(from.first_name, 32)}` : "No longer waiting"
        return outbox.setButtons(placeOf(prompt), prompt.message_id, [[{ text, callback_data: "-" }]])
      })
    )

  const onPress = Effect.fnUntraced(function* ({ id, from, data, message }: CallbackQuery) {
    const toast = (text: string) =>
      outbox.sideRequest([id], Effect.ignore(bot.call("answerCallbackQuery", { callback_query_id: id, text })))
    if (message === undefined || message.date === 0) return yield* toast(OVER)
    if (!(yield* admits(from.id, message.chat.id))) return yield* toast("You are not allowed to answer this.")
    // A client may send any data. What counts is a button that the bot put on this very message.
    const button = buttonsOn(message, me.id).find((each) => each.data === data)
    if (button === undefined) return yield* toast(OVER)
    const { verb, label } = button
    const approval = verb === "choose" ? { approved: true, reply: label } : { approved: verb === "approve" }
    return yield* toast((yield* answer(message, from, button, approval)) ? OUTCOMES[verb] : OVER)
  })

  const onMessage = Effect.fnUntraced(function* (message: Message) {
    const { from, media_group_id: album, message_id: messageId, reply_to_message: to } = message
    const place = placeOf(message)
    const chatId = chatIdOf(place)
    const speaker = `${chatId} ${from?.id}`
    const before = latest.get(speaker)
    // Only one photo of an album has the caption that names the bot.
    const isMeant = isFor(message, me) || (album !== undefined && album === before?.album)
    if (from === undefined || !isMeant || !(yield* admits(from.id, place.chat, "sender_chat" in message))) return

    const command = commandIn(message, me)
    if (command === "start") return yield* outbox.notify(place, GREETING)
    if (command === "cancel") {
      const wasRunning = yield* router.cancel({ session: before?.session ?? `telegram:${chatId}` })
      // With no turn to stop, the message that is being downloaded is meant. It is then taken as one with no content.
      const download = wasRunning ? undefined : downloads.get(chatId)
      if (download !== undefined) {
        yield* Fiber.interrupt(download.fiber)
        downloads.set(chatId, { ...download, fiber: yield* Effect.forkChild(Effect.undefined) })
      }
      return yield* outbox.notify(place, wasRunning || download ? "Cancelled." : "There is nothing to cancel.")
    }

    const question = buttonsOn(to, me.id).find(({ verb }) => verb === "skip")
    if (to !== undefined && question !== undefined && (message.text ?? message.rich_message) !== undefined) {
      const approval = { approved: true, reply: wordsIn(message, me) }
      if (yield* answer(to, from, { ...question, verb: "choose" }, approval)) return
      return yield* outbox.notify(place, `${OVER} Send this again as a new message.`)
    }

    latest.set(speaker, { ...before, album })
    const begun = downloads.get(chatId)
    const fiber =
      begun?.id === messageId
        ? begun.fiber
        : yield* Effect.forkChild(contentOf(message, bot, settings.photoBytes), { startImmediately: true })
    downloads.set(chatId, { id: messageId, fiber })
    if (fiber.pollUnsafe() === undefined) return fiber
    downloads.delete(chatId)
    const content = yield* Fiber.join(fiber)
    if (content === undefined) return
    const { session } = yield* router.submit(
      { content, chatId, messageId, sender: from.first_name },
      {
        caller: callerOf(from),
        // Each bot numbers its own messages.
        key: `telegram:${me.id}:${place.chat}:${messageId}`,
        debounce: album === undefined ? undefined : ALBUM_PAUSE
      }
    )
    latest.set(speaker, { session, album })
  })

  /** Gives a fiber if the update is not taken yet, since its images are on their way. Take it again when that ends. */
  const take = ({ message, callback_query: press }: Update) => {
    const about = message ?? press?.message
    const taking = message ? onMessage(message) : press ? onPress(press) : Effect.void
    return Effect.catch(taking, (error: unknown) => {
      // It is left for the process that comes next.
      if (error instanceof Busy && error.reason === "draining") return Effect.never
      if (isPassing(error) || about === undefined) return Effect.fail(error)
      return refuse(placeOf(about), error)
    })
  }

  /**
   * Takes what it can of one poll's updates. An offset confirms all before it, so those that are `taken` behind one that
   * waits come again, and are passed over. An offset is used once, since ids start anew after a quiet week.
   */
  const poll = Effect.fnUntraced(function* ({ offset, taken }: Progress) {
    const updates = yield* withRetries(bot.call("getUpdates", { ...POLL, ...(offset && { offset }) }))
    const done = new Set<number>()
    const downloading = new Map<string | undefined, Fiber.Fiber<unknown, unknown>>()
    // A /cancel is confirmed before anything after it in its chat starts. If it came again, it would stop that.
    const cancelled = new Set<string | undefined>()
    for (const update of updates) {
      const { update_id: id, message, callback_query: press } = update
      const about = message ?? press?.message
      const chatId = about && chatIdOf(placeOf(about))
      const isCancel = message !== undefined && commandIn(message, me) === "cancel"
      const waits = cancelled.has(chatId) || (downloading.has(chatId) && message !== undefined && !isCancel)
      if (waits && !taken.has(id)) continue
      const download = taken.has(id) ? undefined : yield* take(update)
      if (Fiber.isFiber(download)) downloading.set(chatId, download)
      else done.add(id)
      if (isCancel) cancelled.add(chatId)
    }
    if (downloading.size > 0)
      yield* Effect.raceAll([Effect.sleep(POLL_PAUSE), ...[...downloading.values()].map(Fiber.await)])
    const last = updates.at(-1)
    const waiting = updates.find(({ update_id }) => !done.has(update_id))
    return { offset: waiting?.update_id ?? (last && last.update_id + 1), taken: done }
  })

  const from = (progress: Progress): Effect.Effect<never, unknown> => Effect.flatMap(poll(progress), from)
  const dropDownloads = Effect.suspend(() => {
    const fibers = [...downloads.values()].map(({ fiber }) => fiber)
    downloads.clear()
    return Fiber.interruptAll(fibers)
  })
  return Effect.ensuring(from({ offset: undefined, taken: new Set() }), dropDownloads)
}
