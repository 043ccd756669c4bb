/**
 * The messages that ask for an approval or a reply. All that an answer needs is in their buttons, which Telegram keeps
 * and gives back, so it can come after a restart.
 */
import * as Predicate from "effect/Predicate"
import type { InlineKeyboardButton, Message } from "grammy/types"
import { clip, type Pending } from "../../core/index.ts"
import { writtenOut } from "../wording.ts"
import { cut, isVisible, MAX_TEXT, type Page } from "./pages.ts"

/** In bytes. */
const MAX_DATA = 64
const MAX_CALL_PAGES = 8
const CHOICES = { count: 12, length: 48 }

/** What a button does. A question has `skip`, and perhaps a `choose` for each choice. */
const VERBS = { approve: "a", deny: "d", skip: "s", choose: "c" } as const

export interface Button {
  readonly verb: keyof typeof VERBS
  readonly label: string
  readonly data: string
  readonly id: string
  readonly session: string | undefined
}

/** A session whose name does not fit is found by the call's id, which is random. */
const buttonFor = (id: string, session: string) => (verb: Button["verb"], text: string, index?: number) => {
  const short = `${VERBS[verb]}${index ?? ""} ${id}`
  const long = `${short} ${session}`
  return { text, callback_data: Buffer.byteLength(long) <= MAX_DATA && long.isWellFormed() ? long : short }
}

const read = (button: InlineKeyboardButton): Array<Button> => {
  const data = "callback_data" in button ? button.callback_data : ""
  const [, letter, id, session] = /^([a-z])\d* (\S+)(?: (.+))?$/s.exec(data) ?? []
  const verb = (["approve", "deny", "skip", "choose"] as const).find((each) => VERBS[each] === letter)
  return verb === undefined || id === undefined ? [] : [{ verb, label: button.text, data, id, session }]
}

/** The buttons of a message from this bot. */
export const buttonsOn = (message: Pick<Message, "from" | "reply_markup"> | undefined, bot: number) =>
  message?.from?.id === bot ? (message.reply_markup?.inline_keyboard.flat().flatMap(read) ?? []) : []

/** Characters that take no room, reorder a line or pass for a space are written out. */
const plainly = (text: string) => text.replace(/[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]|[^\S ]/gu, writtenOut)

/** Room for the lines around a call, and for a space at each end of it, which Telegram would trim. */
const FRAME = 1000

const approval = ({ id, name, arguments: given, reason, agent }: Pending, session: string): Array<Page> => {
  const button = buttonFor(id, session)
  const asker = agent === undefined ? "" : `, for the agent ${agent}`
  const title = `${clip(plainly(`Run ${name}${asker}?`), 300)}\n${clip(plainly(reason), 600)}\n`
  const json = plainly(JSON.stringify(given))
  if (json.length > MAX_CALL_PAGES * (MAX_TEXT - FRAME)) {
    const text = `${title}The call is too long to show here, so it cannot be approved here. Its id is ${id}.`
    return [{ text, buttons: [[button("deny", "Deny")]] }]
  }
  return cut(json, MAX_TEXT - FRAME).map((piece, index, { length }) => {
    const head = length === 1 ? title : `${title}Part ${index + 1} of ${length}\n`
    const code = piece.replace(/^ | $/g, writtenOut)
    return {
      text: head + code,
      entities: [{ type: "pre", language: "json", offset: head.length, length: code.length }],
      ...(index === length - 1 && { buttons: [[button("approve", "Approve"), button("deny", "Deny")]] })
    }
  })
}

const fitsButton = (choice: string) =>
  choice.length <= CHOICES.length && isVisible(choice) && choice.isWellFormed() && !choice.includes("\n")

const question = ({ id, arguments: given, reason }: Pending, session: string): Array<Page> => {
  const button = buttonFor(id, session)
  const listed = Predicate.hasProperty(given, "choices") && Array.isArray(given.choices) ? given.choices : []
  const choices = listed.filter(Predicate.isString)
  const areButtons = choices.length <= CHOICES.count && choices.every(fitsButton)
  const lines = [
    reason,
    ...(areButtons ? [] : choices.map((each) => `• ${each}`)),
    "",
    "Reply to this message to answer."
  ]
  const rows = areButtons ? choices.map((each, index) => [button("choose", each, index)]) : []
  return cut(lines.join("\n"), MAX_TEXT)
    .filter(isVisible)
    .map((text, index, { length }) => ({
      text,
      ...(index === length - 1 && { buttons: [...rows, [button("skip", "Skip")]] })
    }))
}

export const promptFor = (pending: Pending, session: string) =>
  pending.needsReply ? question(pending, session) : approval(pending, session)
