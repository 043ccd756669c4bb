/** Where a message goes. An envelope's `chatId` is the chat's id, and for a forum's topic, `CHAT/TOPIC`. */
import type { Message } from "grammy/types"
import type { Inbound } from "../../channel/index.ts"

export interface Place {
  readonly chat: number
  readonly topic?: number | undefined
  /** The message that is being answered. It is named only in a group, where there may be many. */
  readonly replyTo?: number | undefined
}

export const isGroup = (chat: number) => chat < 0

/** A chain of replies has a thread id too, which cannot be sent to. */
export const placeOf = ({ chat, is_topic_message, message_id, message_thread_id }: Message): Place => ({
  chat: chat.id,
  topic: is_topic_message ? message_thread_id : undefined,
  replyTo: isGroup(chat.id) ? message_id : undefined
})

export const chatIdOf = ({ chat, topic }: Place) => (topic === undefined ? `${chat}` : `${chat}/${topic}`)

export const placeFor = (chatId: unknown, inbound: Inbound | undefined): Place | undefined => {
  const [, chat, topic] = /^(-?\d+)(?:\/(\d+))?$/.exec(String(chatId)) ?? []
  if (chat === undefined) return undefined
  const isAnswer = isGroup(Number(chat)) && inbound !== undefined && inbound.envelope.chatId === chatId
  return {
    chat: Number(chat),
    topic: topic === undefined ? undefined : Number(topic),
    replyTo: isAnswer ? Number(inbound.envelope.messageId) || undefined : undefined
  }
}
