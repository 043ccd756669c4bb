/** Reads a recording, and makes stores that hold it as far as some position. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { InvalidInput } from "../../core/Errors.ts"
import { sessionOf } from "../../stage/inbound.ts"
import type { Entry } from "../../tape/Entry.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { importSession } from "../../tape/operations/exportFile.ts"
import { readTape } from "../../tape/Tape.ts"
import { FORMAT_VERSION, type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { pastOf } from "./past.ts"

/** A session's entries from its start, or the text or lines of its export. */
export type Recording = ReadonlyArray<Entry> | string | ReadonlyArray<string>

/** What plugins are told that the session is called. Entries hold neither name, and an export only the session's. */
export interface Names {
  readonly namespace?: string | undefined
  readonly session?: string | undefined
}

/** Entries are checked as an export is. A gap is where a reader has left out an entry of a kind that it does not know. */
const asExport = (entries: ReadonlyArray<Entry>) => {
  const known = new Map(entries.map((entry) => [entry.position, entry]))
  const all = Array.from({ length: entries.at(-1)!.position + 1 }, (_, position) => ({
    entry: known.get(position) ?? { position, at: 0, kind: "unknown" }
  }))
  const session = sessionOf(entries.find((entry) => entry.kind === "turn_started")?.envelope ?? {})
  return [{ capstan: FORMAT_VERSION, export: session, records: all.length }, ...all].map((each) => JSON.stringify(each))
}

const linesOf = (recording: Recording) => {
  if (Predicate.isString(recording)) return Effect.succeed([recording])
  if (Array.isArray(recording) && recording.every(Predicate.isString)) return Effect.succeed(recording)
  const entries = recording as ReadonlyArray<Entry> // The import checks each of them.
  if (entries[0]?.position === 0) return Effect.succeed(asExport(entries))
  const message = "A recording is a session's entries from position 0, or the text or lines of its export."
  return Effect.fail(new InvalidInput({ message }))
}

export const load = Effect.fnUntraced(
  function* (recording: Recording, { namespace = "default", session: as }: Names) {
    const lines = (yield* linesOf(recording)).map((line) => (line.endsWith("\n") ? line : `${line}\n`))
    const { session } = yield* importSession(Stream.fromArray(lines), { namespace, as, source: "recording" })
    const id: TapeId = { namespace, session }
    const store = yield* TapeStore
    return { id, entries: yield* readTape(id), before: pastOf(store, id, yield* store.read(id)) }
  },
  Effect.provideServiceEffect(TapeStore, MemoryTapeStore.make)
)
