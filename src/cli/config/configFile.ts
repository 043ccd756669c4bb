/** Reads `config.toml`. An error names a line or a key, and never quotes a value, which may be a secret. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import { parse, TomlError } from "smol-toml"
import { readFile } from "node:fs/promises"
import { ConfigurationError, describe, hasCode } from "../../core/Errors.ts"
import { adviceAt } from "./configShape.ts"

const Text = Schema.optionalKey(Schema.String)
const Texts = Schema.optionalKey(Schema.Array(Schema.String))
const Count = Schema.optionalKey(Schema.Number)

const Budget = Schema.Struct({
  steps: Count,
  tokens: Count,
  time: Schema.optionalKey(Schema.DurationFromString),
  depth: Count,
  money: Count
})

const Price = Schema.Struct({ input: Schema.Finite, output: Schema.Finite, "cache-read": Count, "cache-write": Count })

const Whole = Schema.optionalKey(Schema.Int.check(Schema.isGreaterThan(0)))
const Span = Schema.optionalKey(Schema.DurationFromString)

const Limits = Schema.Struct({
  repeats: Whole,
  corrections: Schema.optionalKey(Schema.Natural),
  concurrency: Whole,
  tools: Whole,
  "context-tokens": Schema.optionalKey(Schema.Int.check(Schema.isGreaterThanOrEqualTo(1000))),
  "attachment-turns": Whole,
  "guard-timeout": Span
})

const Schedule = Schema.Struct({
  cron: Schema.String,
  zone: Text,
  message: Schema.String,
  session: Text,
  channel: Text,
  chat: Schema.optionalKey(Schema.Union([Schema.String, Schema.Finite])),
  missed: Schema.optionalKey(Schema.Literals(["once", "skip"]))
})

const Gateway = Schema.Struct({
  host: Text,
  port: Count,
  channels: Texts,
  drain: Span,
  debounce: Span,
  "retry-for": Span,
  schedules: Schema.optionalKey(Schema.Record(Schema.String, Schedule)),
  "allowed-hosts": Texts,
  "allowed-origins": Texts,
  limits: Schema.optionalKey(
    Schema.Struct({
      queue: Count,
      forks: Count,
      turns: Count,
      crashes: Whole,
      body: Whole,
      rate: Whole,
      streams: Whole,
      "auth-failures": Whole
    })
  )
})

const Tokens = Schema.optionalKey(Schema.Union([Schema.Finite, Schema.String]))

/** How to reach one model. */
const connection = {
  "base-url": Text,
  headers: Schema.optionalKey(Schema.Record(Schema.String, Schema.String)),
  body: Schema.optionalKey(Schema.Record(Schema.String, Schema.Json))
}

/** The flags, by their names, and then what only a file can say. */
const ConfigFile = Schema.Struct({
  model: Text,
  ...connection,
  effort: Text,
  "max-tokens": Tokens,
  fallback: Schema.optionalKey(
    Schema.Array(Schema.Union([Schema.String, Schema.Struct({ model: Schema.String, ...connection })]))
  ),
  session: Text,
  workspace: Text,
  store: Text,
  permission: Text,
  sandbox: Text,
  "context-tokens": Tokens,
  plugin: Texts,
  json: Schema.optionalKey(Schema.Boolean),
  "system-prompt": Text,
  "append-system-prompt": Text,
  budget: Schema.optionalKey(Budget),
  limits: Schema.optionalKey(Limits),
  prices: Schema.optionalKey(Schema.Record(Schema.String, Price)),
  gateway: Schema.optionalKey(Gateway),
  activate: Texts,
  enabled: Texts,
  disabled: Texts,
  "without-builtins": Texts,
  strict: Schema.optionalKey(Schema.Boolean),
  plugins: Schema.optionalKey(Schema.Record(Schema.String, Schema.Record(Schema.String, Schema.Unknown)))
})

export type ConfigFile = typeof ConfigFile.Type

const problemOf = (cause: unknown) => {
  if (hasCode(cause, "ERR_ENCODING_INVALID_ENCODED_DATA")) return "it is not UTF-8 text. Save it as UTF-8."
  if (!(cause instanceof TomlError)) return describe(cause)
  return `line ${cause.line}, column ${cause.column}: ${cause.message.split("\n")[0]}.`
}

const decode = Schema.decodeUnknownEffect(ConfigFile)
const listIssues = SchemaIssue.makeFormatterStandardSchemaV1()

/** A missing file sets nothing. */
export const readConfigFile = Effect.fnUntraced(function* (path: string) {
  const refuse = (problem: string) => new ConfigurationError({ message: `Cannot use ${path}: ${problem}` })
  const table = yield* Effect.tryPromise({
    try: () =>
      readFile(path).then(
        (bytes) => parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes)),
        (cause) => (hasCode(cause, "ENOENT") ? {} : Promise.reject(cause))
      ),
    catch: (cause) => refuse(problemOf(cause))
  })
  return yield* Effect.mapError(decode(table, { onExcessProperty: "error" }), ({ issue }) => {
    const [{ path = [] } = {}] = listIssues(issue).issues
    return refuse(adviceAt(ConfigFile.ast, path.map(String)))
  })
})
