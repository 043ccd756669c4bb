/** What `capstan tape show` does. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { existsSync } from "node:fs"
import { NotFound } from "../core/Errors.ts"
import { buildServices } from "../runtime/services.ts"
import { captured } from "../stage/Owner.ts"
import { readTape } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { load, orWithout } from "./plugins/load.ts"
import { renderEntry } from "./render/entry.ts"
import { jsonLine } from "./render/text.ts"
import { type Flags, resolveSettings } from "./settings.ts"
import { chooseStore } from "./store.ts"
import { divertConsole, print } from "./terminal.ts"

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
  yield* divertConsole
  const settings = yield* resolveSettings(flags)
  const tape = { namespace: settings.workspace, session }
  // A plugin may keep the tapes, or encrypt them. A broken one is no reason not to look.
  const set = yield* orWithout(load(settings))
  const { layer, path } = yield* chooseStore(settings, "read", set)
  // Opening a store would create it.
  if (path !== undefined && !existsSync(path)) return yield* notFound(tape, `The store ${path} does not exist.`)
  const { exported } = yield* buildServices(set, [], Context.merge(yield* captured, yield* Layer.build(layer)))
  yield* Effect.provideContext(printTape(tape, settings.json), exported)
}, Effect.scoped)
