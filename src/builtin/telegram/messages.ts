/** Reads a user's message: whether it is meant for the bot, and what it says. */
import * as Effect from "effect/Effect"
import type { Message, PhotoSize, User } from "grammy/types"
import { type Content, InvalidInput } from "../../core/index.ts"
import { type Bot, withRetries, TelegramError } from "./Bot.ts"
import { leftOut, quoted, readRich } from "./rich.ts"

const COMMANDS = ["start", "cancel"] as const

const IMAGE = /^image\/(jpeg|png|webp|gif)$/

/** As many as an album has. */
const MAX_IMAGES = 10

/** How many seconds a message's images may take, with all retries. Later messages of the chat wait for them. */
const DOWNLOAD_SECONDS = 90

const textIn = ({ text, caption, rich_message: rich }: Message) => text ?? caption ?? (rich ? readRich(rich).text : "")

/** A message's entities, with their text in lower case. */
const marksIn = (message: Message) => {
  const whole = textIn(message)
  const marks = message.rich_message
    ? readRich(message.rich_message).marks.map((mark) => ({ ...mark, offset: whole.indexOf(mark.text) }))
    : (message.entities ?? message.caption_entities ?? []).map((entity) => ({
        ...entity,
        text: whole.slice(entity.offset, entity.offset + entity.length)
      }))
  return marks.map((mark) => ({ ...mark, text: mark.text.toLowerCase() }))
}

const handleOf = ({ username }: User) => `@${username}`.toLowerCase()

/** One of the bot's own commands. Somebody else's, forwarded, is only text. */
export const commandIn = (message: Message, me: User) => {
  const { text } = marksIn(message).find(({ type, offset }) => type === "bot_command" && offset === 0) ?? {}
  if (message.forward_origin !== undefined) return undefined
  return COMMANDS.find((name) => text === `/${name}` || text === `/${name}${handleOf(me)}`)
}

/** Each message of a topic that replies to no other is given as a reply to the topic's start. */
const repliesTo = ({ reply_to_message: to }: Message, me: User) => to?.from?.id === me.id && !to.forum_topic_created

export const isFor = (message: Message, me: User) =>
  message.chat.type === "private" ||
  repliesTo(message, me) ||
  commandIn(message, me) !== undefined ||
  marksIn(message).some((mark) =>
    mark.type === "text_mention"
      ? mark.user?.id === me.id
      : (mark.type === "mention" || mark.type === "bot_command") && mark.text.endsWith(handleOf(me))
  )

/** The text, less a mention of the bot at its start. */
export const wordsIn = (message: Message, me: User) => {
  const length = marksIn(message).find(({ offset, text }) => offset === 0 && text === handleOf(me))?.text.length ?? 0
  const rest = textIn(message)
    .slice(length)
    .replace(/^[\s,:]+/, "")
  return length > 0 && rest !== "" ? rest : textIn(message)
}

/** A photo comes in several sizes, here the largest first. An image that is sent as a file has one. */
const imagesIn = ({ photo, document, rich_message: rich }: Message) => {
  const mediaType = document?.mime_type ?? ""
  if (document !== undefined && IMAGE.test(mediaType)) return [{ mediaType, sizes: [document] }]
  const photos: Array<Array<PhotoSize>> = rich ? readRich(rich).photos : photo ? [photo] : []
  return photos.map((sizes) => ({ mediaType: "image/jpeg", sizes: sizes.toSorted((a, b) => b.width - a.width) }))
}

const ATTACHMENT =
  /^(audio|checklist|contact|dice|document|game|(live_)?photo|location|paid_media|poll|sticker|story|video(_note)?|voice)$/

const attachmentIn = (message: object) => Object.keys(message).find((key) => ATTACHMENT.test(key))

/** What a message replies to: the part that the user picked, or else all of it. */
const quoteIn = ({ quote, reply_to_message: to, external_reply: elsewhere }: Message, me: User) => {
  const attachment = attachmentIn(to ?? elsewhere ?? {})
  const text = [attachment && leftOut(attachment), quote?.text ?? (to && textIn(to))].filter(Boolean).join("\n")
  const author = to?.from?.id === me.id ? "you" : (to?.sender_chat?.title ?? to?.from?.first_name ?? "a message")
  return text && `In reply to ${author}:\n${quoted(text)}`
}

const refuse = (message: string) => new InvalidInput({ message })

const tooSlow = () =>
  Effect.fail(new TelegramError({ message: `Telegram did not deliver an image in ${DOWNLOAD_SECONDS} seconds.` }))

/** It gives nothing for a notice from Telegram itself, such as that a message was pinned. */
export const contentOf = Effect.fnUntraced(function* (message: Message, bot: Bot, limit: number) {
  const words = wordsIn(message, bot.me)
  const text = [words, quoteIn(message, bot.me)].filter(Boolean).join("\n\n")
  const images = imagesIn(message)
  if (images.length === 0) {
    if (attachmentIn(message) !== undefined) return yield* refuse("Only text and images can be read.")
    return words === "" ? undefined : text
  }
  if (images.length > MAX_IMAGES) return yield* refuse(`A message may have ${MAX_IMAGES} images.`)
  const download = Effect.fnUntraced(function* ({ mediaType, sizes }: (typeof images)[number]) {
    const size = sizes.find(({ file_size = 0 }) => file_size <= limit)
    const bytes = size && (yield* withRetries(bot.download(size.file_id, limit)))
    if (bytes === undefined) return yield* refuse(`The image is larger than the limit of ${limit} bytes.`)
    return { type: "image", mediaType, data: bytes.toString("base64") } as const
  })
  const parts = yield* Effect.timeoutOrElse(Effect.forEach([...images], download), {
    duration: DOWNLOAD_SECONDS * 1000,
    orElse: tooSlow
  })
  return (text === "" ? parts : [{ type: "text", text }, ...parts]) satisfies Content
})
