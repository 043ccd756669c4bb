/** Reads a user's message: whether it is meant for the bot, and what it says. */
import * as Effect from "effect/Effect"
import type { Message, User } from "grammy/types"
import { type Content, InvalidInput } from "../../core/index.ts"
import { type Bot, persistently } from "./Bot.ts"

const COMMANDS = ["start", "cancel"] as const

const IMAGE = /^image\/(jpeg|png|webp|gif)$/

const textIn = ({ text, caption }: Message) => text ?? caption ?? ""

const marksIn = (message: Message) =>
  (message.entities ?? message.caption_entities ?? []).map((entity) => ({
    ...entity,
    text: textIn(message)
      .slice(entity.offset, entity.offset + entity.length)
      .toLowerCase()
  }))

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
      ? mark.user.id === me.id
      : (mark.type === "mention" || mark.type === "bot_command") && mark.text.endsWith(handleOf(me))
  )

/** The text, less a mention of the bot at its start. */
export const wordsIn = (message: Message, me: User) => {
  const { length = 0 } = marksIn(message).find(({ offset, text }) => offset === 0 && text === handleOf(me)) ?? {}
  const rest = textIn(message)
    .slice(length)
    .replace(/^[\s,:]+/, "")
  return length > 0 && rest !== "" ? rest : textIn(message)
}

/** A photo comes in several sizes, here the largest first. An image that is sent as a file has one. */
const imageIn = ({ photo, document }: Message) => {
  if (photo !== undefined) return { mediaType: "image/jpeg", sizes: photo.toSorted((a, b) => b.width - a.width) }
  const mediaType = document?.mime_type ?? ""
  return document !== undefined && IMAGE.test(mediaType) ? { mediaType, sizes: [document] } : undefined
}

const UNREADABLE = ["audio", "contact", "document", "location", "poll", "sticker", "video", "video_note", "voice"]

const refuse = (message: string) => new InvalidInput({ message })

/** It gives nothing for a notice from Telegram itself, such as that a message was pinned. */
export const contentOf = Effect.fnUntraced(function* (message: Message, bot: Bot, limit: number) {
  const text = wordsIn(message, bot.me)
  const image = imageIn(message)
  if (image === undefined) {
    if (UNREADABLE.some((kind) => kind in message)) return yield* refuse("Only text and images can be read.")
    return text || undefined
  }
  const size = image.sizes.find(({ file_size = 0 }) => file_size <= limit)
  const bytes = size && (yield* persistently(bot.download(size.file_id, limit)))
  if (bytes === undefined) return yield* refuse(`The image is larger than the limit of ${limit} bytes.`)
  const part = { type: "image", mediaType: image.mediaType, data: bytes.toString("base64") } as const
  return (text === "" ? [part] : [{ type: "text", text }, part]) satisfies Content
})
