/** What `capstan tape show` does. */
import * as Effect from "effect/Effect"
import { existsSync } from "node:fs"
import { NotFound } from "../core/Errors.ts"
import { readTape } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { renderEntry } from "./render/entry.ts"
import { jsonLine } from "./render/text.ts"
import { type Flags, resolveSettings } from "./settings.ts"
import { chooseStore } from "./store.ts"
import { print } from "./terminal.ts"

/** A tape of any length is printed this many entries at a time. */
const PAGE = 1000
const SUGGESTIONS = 5

const notFound = ({ namespace, session }: TapeId, advice: string) =>
  new NotFound({ message: `There is no session "${session}" in the workspace ${namespace}. ${advice}` })

const printTape = Effect.fnUntraced(function* (tape: TapeId, json: boolean) {
  const store = yield* TapeStore
  for (let from = 0; ; from += PAGE) {
    // As stored, a page also holds the entries of kinds that this release does not know.
    const stored = yield* store.read(tape, { from, limit: PAGE })
    if (from === 0 && stored.length === 0) {
      const latest = (yield* store.list(tape.namespace)).slice(0, SUGGESTIONS).map(({ session }) => session)
      return yield* notFound(tape, latest.length === 0 ? "It has none." : `The latest: ${latest.join(", ")}.`)
    }
    const lines = json ? stored.map(jsonLine) : (yield* readTape(tape, { from, limit: PAGE })).map(renderEntry)
    yield* print(lines.join(""))
    if (stored.length < PAGE) return
  }
})

export const showTape = Effect.fnUntraced(function* (session: string, flags: Flags) {
  const settings = yield* resolveSettings(flags)
  const tape = { namespace: settings.workspace, session }
  const { layer, path } = yield* chooseStore(settings, "read")
  // Opening a store would create it.
  if (path !== undefined && !existsSync(path)) return yield* notFound(tape, `The store ${path} does not exist.`)
  yield* Effect.provide(printTape(tape, settings.json), layer)
})
