/** The settings that shape each request to the model, and its fallbacks. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { EFFORTS } from "../../core/ModelRequest.ts"
import { type Bear, choiceOf, refuse, refuseEmpty, text, tokensOf, variable } from "../config/setting.ts"
import type { FileSettings } from "../config/workspaceConfig.ts"

export interface ModelFlags {
  readonly effort?: string | undefined
  readonly maxTokens?: string | undefined
  readonly header?: ReadonlyArray<string> | undefined
  readonly body?: string | undefined
  readonly fallback?: ReadonlyArray<string> | undefined
}

/** The value may be a secret, so the error does not quote it. */
const headerOf = (line: string) => {
  const [, name, value] = /^([^:]+):(.*)$/s.exec(line) ?? []
  return name === undefined || value === undefined
    ? Effect.fail(refuse('--header and CAPSTAN_HEADER must be a name, a colon and a value, as in "X-Team: search".'))
    : Effect.succeed([name.trim(), value] as const)
}

const parseBody = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.JsonObject))

const bodyOf = (json: string) =>
  Option.match(parseBody(json), {
    onSome: Effect.succeed,
    onNone: () => Effect.fail(refuse(`--body and CAPSTAN_BODY must be a JSON object, as in '{"top_p":0.9}'.`))
  })

/** A repeatable flag's values, or else those of its variable. */
const listOf = Effect.fnUntraced(function* (name: string, flag: ReadonlyArray<string> = [], separator: RegExp) {
  for (const value of flag) yield* refuseEmpty(name, value)
  return flag.length > 0 ? flag : (yield* variable(name))?.split(separator).filter(Boolean)
})

/** Headers and body fields are merged by name: those of a flag over the workspace's, and those over the home's. */
export const resolveModelOptions = Effect.fnUntraced(function* (
  flags: ModelFlags,
  files: ReadonlyArray<FileSettings>,
  bear: Bear
) {
  const effort = yield* text("effort", flags.effort, files)
  const maxTokens = yield* text("max-tokens", flags.maxTokens, files)
  const headers = yield* bear(Effect.forEach((yield* listOf("header", flags.header, /\r?\n/)) ?? [], headerOf))
  const body = yield* bear(bodyOf(flags.body ?? (yield* variable("body")) ?? "{}"))
  const fallback =
    (yield* listOf("fallback", flags.fallback, /[\s,]+/)) ?? files.find(({ keys }) => keys.fallback)?.keys.fallback
  return {
    effort: effort && (yield* bear(choiceOf("effort", EFFORTS, effort))),
    maxTokens: maxTokens && (yield* bear(tokensOf("max-tokens", 1, maxTokens))),
    headers: files.reduce<Record<string, string>>(
      (over, { keys }) => ({ ...keys.headers, ...over }),
      Object.fromEntries(headers ?? [])
    ),
    body: files.reduce<Schema.JsonObject>((over, { keys }) => ({ ...keys.body, ...over }), body ?? {}),
    fallbacks: (fallback ?? []).map((each) => (typeof each === "string" ? { model: each } : each)),
    sources: { effort, "max-tokens": maxTokens }
  }
})
