/** The questions that set a bot up. They make no request, so the token is tried when the channel opens. */
import * as Effect from "effect/Effect"
import type { Ask } from "../../plugin/index.ts"
import { fromVariable, isToken, notAToken, VARIABLE } from "./config.ts"

const askToken = Effect.fnUntraced(function* (ask: Ask, hasOne: boolean) {
  if ((yield* fromVariable) !== "") return yield* Effect.as(ask.say(`The token in ${VARIABLE} is used.`), undefined)
  const blank = hasOne ? "to keep the one that is saved" : `to set ${VARIABLE} yourself`
  while (true) {
    const token = yield* ask.secret(`The bot's token, from @BotFather (blank ${blank})`)
    if (token === undefined || isToken(token)) return token
    yield* ask.say(notAToken("That token"))
  }
})

const LISTS = {
  users: { question: "The ids of the users who may use it", shape: /^[1-9]\d{0,15}$/, example: "12345678" },
  groups: { question: "The ids of the groups where they may", shape: /^-[1-9]\d{0,15}$/, example: "-1001234567890" }
}

/** A wrong answer is not quoted: it may be the token, pasted at the wrong question. */
const askIds = Effect.fnUntraced(function* (ask: Ask, { question, shape, example }: typeof LISTS.users, now: unknown) {
  const saved = [now].flat().filter((id) => shape.test(String(id)))
  while (true) {
    const line = yield* saved.length > 0
      ? ask.text(question, saved.join(", "))
      : ask.text(`${question} (blank for none)`)
    if (line === undefined) return saved.length > 0 ? undefined : []
    const ids = /^none$/i.test(line) ? [] : (line.match(/[^\s,]+/g) ?? [])
    if (ids.every((id) => shape.test(id))) return [...new Set(ids.map(Number))]
    yield* ask.say(`Give numbers such as ${example}, with commas between them, or "none". A name is not an id.`)
  }
})

export const onboard = Effect.fnUntraced(function* (current: Readonly<Record<string, unknown>>, ask: Ask) {
  const hasToken = current["token"] !== undefined
  if (!(yield* ask.confirm(hasToken ? "Change the Telegram bot?" : "Set up a Telegram bot?"))) return undefined
  const token = yield* askToken(ask, hasToken)
  yield* ask.say('To learn an id, run "capstan gateway" and write to the bot. Each refusal is logged with its ids.')
  const users = yield* askIds(ask, LISTS.users, current["users"])
  const groups = yield* askIds(ask, LISTS.groups, current["groups"])
  yield* ask.say("The bot needs the package grammy, installed beside effect-capstan.")
  return { token, users, groups }
})
