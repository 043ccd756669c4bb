/** The `mcp` plugin's config: the settings of each server, under its alias. */
import * as Schema from "effect/Schema"
import { Plugin } from "../../plugin/index.ts"

const Table = Schema.optionalKey(Schema.Record(Schema.String, Schema.String))
const Seconds = Schema.optionalKey(Schema.Finite.check(Schema.isGreaterThan(0), Schema.isLessThanOrEqualTo(86_400)))

const Fields = Schema.Struct({
  command: Schema.optionalKey(Schema.NonEmptyString),
  args: Schema.optionalKey(Schema.Array(Schema.String)),
  cwd: Schema.optionalKey(Schema.String),
  env: Table,
  "plain-env": Table,
  url: Schema.optionalKey(Schema.NonEmptyString),
  headers: Table,
  /** The folder of OAuth logins that `capstan mcp login` writes to. */
  logins: Schema.optionalKey(Schema.NonEmptyString),
  enabled: Schema.optionalKey(Schema.Boolean),
  tools: Schema.optionalKey(Schema.Array(Schema.String)),
  "trust-hints": Schema.optionalKey(Schema.Boolean),
  timeout: Seconds,
  "start-timeout": Seconds
})

/** One server's settings. With neither `command` nor `url`, they are for the in-process server of that alias. */
export type Settings = typeof Fields.Type

export const GOES_WITH = { args: "command", cwd: "command", env: "command", "plain-env": "command", headers: "url" }

const misfit = (settings: Settings) => {
  if ("command" in settings && "url" in settings) return 'Give "command" or "url", and not both'
  const stray = Object.entries(GOES_WITH).find(([key, needed]) => key in settings && !(needed in settings))
  return stray && `"${stray[0]}" needs "${stray[1]}"`
}

export const Config = Plugin.config(Schema.Record(Schema.String, Fields.check(Schema.makeFilter(misfit))))

export const isExternal = ({ command, url }: Settings) => command !== undefined || url !== undefined

/** In seconds. */
export const timeoutsOf = (settings: Settings) => ({
  call: settings.timeout ?? 60,
  start: settings["start-timeout"] ?? 30
})
