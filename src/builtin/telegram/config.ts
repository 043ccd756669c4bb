/** The `telegram` plugin's config, and where its token comes from. */
import * as Variable from "effect/Config"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { ConfigurationError } from "../../core/index.ts"
import { Plugin } from "../../plugin/index.ts"

/** The most that Telegram lets a bot download. */
const MAX_DOWNLOAD = 20 * 2 ** 20

const Settings = Schema.Struct({
  token: Schema.optionalKey(Schema.Redacted(Schema.String)),
  users: Schema.Array(
    Schema.Int.check(Schema.isGreaterThan(0, { expected: "a user's id, which is positive. A group's goes in groups" }))
  ),
  groups: Schema.Array(Schema.Int.check(Schema.isLessThan(0, { expected: "a group's id, which is negative" }))),
  stream: Schema.Boolean,
  photoBytes: Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: MAX_DOWNLOAD })),
  apiRoot: Schema.String.check(
    Schema.makeFilter((url) => /^https?:$/.test(URL.parse(url)?.protocol ?? "") || "Expected an http or https URL")
  )
})

export type Settings = typeof Settings.Type

export const Config = Plugin.config(Settings)

export const defaults = {
  users: [],
  groups: [],
  stream: true,
  photoBytes: 5 * 2 ** 20,
  apiRoot: "https://api.telegram.org"
}

export const isToken = (text: string) => /^\d+:[\w-]+$/.test(text)

export const VARIABLE = "CAPSTAN_TELEGRAM_TOKEN"

export const fromVariable = Variable.option(Variable.Redacted(VARIABLE)).pipe(
  Effect.orDie,
  Effect.map((token) => Option.match(token, { onNone: () => "", onSome: Redacted.value }).trim())
)

export const notAToken = (what: string) =>
  `${what} is not a bot's. @BotFather gives one that looks like 123456:ABC-DEF.`

/**
 * The variable's, else the config's. A blank one is none. `TELEGRAM_BOT_TOKEN` is not read: it may be another
 * program's, whose messages a poll would take away.
 */
export const tokenOf = Effect.fnUntraced(function* ({ token = Redacted.make("") }: Settings) {
  const variable = yield* fromVariable
  const text = variable || Redacted.value(token).trim()
  if (text === "") return undefined
  if (isToken(text)) return Redacted.make(text)
  return yield* new ConfigurationError({ message: notAToken(`The token in ${variable ? VARIABLE : "its config"}`) })
})
