/** What `capstan gateway` would run. Nothing is opened: a second reader could take messages from one that is running. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { telegram } from "../../builtin/index.ts"
import { checkGrammy } from "../../builtin/telegram/Bot.ts"
import { Config, tokenOf, VARIABLE } from "../../builtin/telegram/config.ts"
import { counted } from "../../builtin/wording.ts"
import { didYouMean } from "../../core/text/nearest.ts"
import { configOf } from "../../plugin/acquire.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { isLoopback } from "../gateway/fence.ts"
import { resolveOptions } from "../gateway/options.ts"
import type { Settings } from "../config/settings.ts"
import { channelsOf, whyUnreachable } from "../schedule.ts"
import type { Report } from "./Report.ts"

const checkHttp = Effect.fnUntraced(function* (report: Report, settings: Settings) {
  const { host, isTokenNew, port } = yield* resolveOptions({}, settings)
  const token = isTokenNew ? "a new token at each start" : "the token in CAPSTAN_TOKEN"
  report.add("ok", `"http" will listen on port ${port} of ${host}, with ${token}.`)
  if (!isLoopback(host)) report.add("warning", "Other machines can reach it. Put TLS in front of it.")
})

const checkTelegram = Effect.fnUntraced(function* (report: Report, set: PluginSet, isNamed: boolean) {
  const config = yield* Schema.decodeUnknownEffect(Config.schema)(yield* configOf(set, telegram.name))
  const { groups, users } = config
  if ((yield* tokenOf(config)) === undefined) {
    const status = isNamed ? "problem" : users.length > 0 ? "warning" : "skipped"
    return report.add(status, `"telegram" has no token. Set ${VARIABLE}, or run "capstan onboard".`)
  }
  const fault = yield* Effect.match(checkGrammy, { onFailure: ({ message }) => message, onSuccess: () => undefined })
  if (fault !== undefined) return report.add("problem", `"telegram" cannot start. ${fault}`)
  if (users.length === 0) report.add("warning", `"telegram" has a token and no users, so it refuses everyone.`)
  else
    report.add("ok", `"telegram" has a token, ${counted(users.length, "user")} and ${counted(groups.length, "group")}.`)
})

export const checkChannels = Effect.fnUntraced(function* (report: Report, settings: Settings, set: PluginSet) {
  const channels = [{ name: "http", plugin: undefined }, ...set.on(surfaces.channel)]
  const names = channels.map(({ name }) => name)
  const { channels: named } = settings.gateway
  for (const name of named ?? []) {
    if (!names.includes(name)) report.add("problem", `No plugin has the channel "${name}".${didYouMean(name, names)}`)
  }
  for (const [name, given] of Object.entries(settings.gateway.schedules ?? {})) {
    const why = whyUnreachable(name, given, channelsOf(settings, set.on(surfaces.channel)))
    if (why !== undefined) report.add("problem", why)
  }
  for (const { name, plugin } of channels) {
    if (named?.includes(name) === false) report.add("skipped", `"${name}" is not among the "channels" of [gateway].`)
    else if (plugin === undefined) yield* report.attempt(checkHttp(report, settings))
    else if (plugin === telegram.name) yield* report.attempt(checkTelegram(report, set, named !== undefined))
    else report.add("ok", `"${name}" is in the plugin "${plugin}".`)
  }
})
