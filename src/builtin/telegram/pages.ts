/** Text as Telegram's messages. Styles go beside the text, as entities, so there is no markup to escape. */
import * as Chat from "effect/chat/Chat"
import * as ChatAdapter from "effect/chat/ChatAdapter"
import * as ChatMarkdown from "effect/chat/ChatMarkdown"
import * as DateTime from "effect/DateTime"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InlineKeyboardButton, MessageEntity } from "grammy/types"
import { clip } from "../../core/index.ts"

/** One message. */
export interface Page {
  readonly text: string
  readonly entities?: Array<MessageEntity>
  readonly buttons?: Array<Array<InlineKeyboardButton>>
}

/** In UTF-16 units. */
export const MAX_TEXT = 4096
const MAX_ENTITIES = 100

/** Telegram refuses a message in which there is nothing to see. */
export const isVisible = (text: string) => /[^\s\p{Cc}\p{Default_Ignorable_Code_Point}\u2800]/u.test(text)

/** Pieces of at most `length`, which split no character. */
export const cut = (text: string, length: number) => {
  const pieces: Array<string> = []
  for (let rest = text; rest !== ""; rest = rest.slice(pieces.at(-1)!.length)) pieces.push(clip(rest, length))
  return pieces
}

const STYLED = new RegExp(
  [
    /^ {0,3}(?<fence>`{3,}|~{3,})(?<language>[\w+#.-]{0,32}) *\n(?<pre>[^]*?)(?:\n {0,3}\k<fence> *$|(?![^]))/,
    /(?<!`)`(?<code>[^`\n]+)`(?!`)/,
    /(?<![^\s(])\*\*(?<bold>[^\s*`](?:[^\n*`]*[^\s*`])?)\*\*(?![\w*])/,
    /^#{1,6} (?<heading>[^\n*`]+)$/
  ]
    .map(({ source }) => source)
    .join("|"),
  "gm"
)

/** Code, bold text and headings get their style. All else stays as it was written, so a link shows where it leads. */
export const styled = (markdown: string): Page => {
  const entities: Array<MessageEntity> = []
  let [text, from] = ["", 0]
  for (const { 0: whole, index, groups = {} } of markdown.matchAll(STYLED)) {
    const { language, pre, code, bold, heading } = groups
    const inner = pre ?? code ?? bold ?? heading ?? ""
    if (entities.length === MAX_ENTITIES || !isVisible(inner)) continue
    text += markdown.slice(from, index)
    const span = { offset: text.length, length: inner.length }
    entities.push(
      pre === undefined
        ? { type: code ? "code" : "bold", ...span }
        : { type: "pre", ...span, ...(language && { language }) }
    )
    text += inner
    from = index + whole.length
  }
  return { text: text + markdown.slice(from), entities }
}

const descriptor: ChatAdapter.Descriptor = {
  platform: "telegram",
  capabilities: new Set(),
  measure: ({ length }) => length,
  limits: { messageLength: MAX_TEXT, filesPerMessage: 0, uploadBytes: 0, minWriteInterval: Duration.zero }
}

/** Effect splits Markdown only as it posts it, so it posts to a chat that does nothing but measure. */
const measuring = Layer.mock(Chat.Chat, {
  descriptor: () => Effect.succeed(descriptor),
  post: (thread, { markdown }) =>
    Effect.as(ChatAdapter.checkMessageLength(descriptor, "post", markdown), {
      id: "",
      thread,
      timestamp: DateTime.makeUnsafe(0)
    })
})

/** Splits between blocks, else lines, else words. Code that is cut is code on both sides. */
export const pagesOf = (markdown: string): Effect.Effect<Array<Page>> => {
  const text = markdown.replaceAll("\r\n", "\n")
  return ChatMarkdown.post({ platform: "telegram", id: "" }, text, { maxParts: Infinity }).pipe(
    Effect.provide(measuring),
    Effect.map(({ parts }) => parts.map((part) => styled(part.markdown))),
    // One character, or the line that opens some code, is longer than a message.
    Effect.orElseSucceed(() => cut(text, MAX_TEXT).map((piece): Page => ({ text: piece }))),
    Effect.map((pages) => pages.filter((page) => isVisible(page.text)))
  )
}
