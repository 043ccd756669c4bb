/** What has been typed, kept in CAPSTAN_HOME as one JSON string a line, for its owner alone. */
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { join } from "node:path"
import { describe } from "../../../core/Errors.ts"
import { HISTORY_SIZE } from "./Editor.ts"

const LONGEST_ENTRY = 20_000

const entryIn = Schema.decodeOption(Schema.fromJsonString(Schema.String))
const lineOf = (entry: string) => `${JSON.stringify(entry)}\n`

/** A history that cannot be kept is warned of, and the chat goes on without it. */
export const openHistory = Effect.fnUntraced(function* (home: string) {
  const fs = yield* FileSystem
  const path = join(home, "history.jsonl")
  const append = (text: string) => fs.writeFileString(path, text, { flag: "a", mode: 0o600 })
  const warn = (error: { readonly cause?: unknown }) =>
    Effect.logWarning(`The history cannot be kept in ${path}: ${describe(error.cause ?? error)}`)

  const read = Effect.gen(function* () {
    yield* fs.makeDirectory(home, { recursive: true, mode: 0o700 })
    yield* Effect.andThen(append(""), fs.chmod(path, 0o600))
    const all = (yield* fs.readFileString(path)).split("\n").flatMap((line) => Option.toArray(entryIn(line)))
    const entries = all.slice(-HISTORY_SIZE)
    // Other chats may be appending, so it is seldom rewritten.
    if (all.length > 2 * HISTORY_SIZE) yield* fs.writeFileString(path, entries.map(lineOf).join(""))
    return entries
  })
  const entries = yield* Effect.catch(read, (error) => Effect.as(warn(error), undefined))
  return {
    entries: entries ?? [],
    add: (entry: string) =>
      entries === undefined || entry.length > LONGEST_ENTRY ? Effect.void : Effect.catch(append(lineOf(entry)), warn)
  }
})
