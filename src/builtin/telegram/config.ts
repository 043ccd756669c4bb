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

const variable = (name: string) =>
  Effect.map(Effect.orDie(Variable.option(Variable.Redacted(name))), (value) => ({
    from: name,
    value: Option.getOrUndefined(value)
  }))

/** Capstan's own variable, else the config's, else the usual variable. A blank one is none. */
export const tokenOf = Effect.fnUntraced(function* ({ token }: Pick<Settings, "token">) {
  const places = [
    yield* variable("CAPSTAN_TELEGRAM_TOKEN"),
    { from: "its config", value: token },
    yield* variable("TELEGRAM_BOT_TOKEN")
  ]
  for (const { from, value } of places) {
    const text = value === undefined ? "" : Redacted.value(value).trim()
    if (isToken(text)) return Redacted.make(text)
    const message = `The token in ${from} is not a bot's. @BotFather gives one that looks like 123456:ABC-DEF.`
    if (text !== "") return yield* new ConfigurationError({ message })
  }
  return undefined
})
