/** A session as JSON lines: a header that counts the records, and then one record a line. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Answer, answer } from "../../core/Answer.ts"
import { frozen } from "../../core/frozen.ts"
import { Entry } from "../Entry.ts"
import { SidecarEntry } from "../Sidecar.ts"
import { isStoredEntry, newerFormat } from "../storeRules.ts"
import { kinds, oneLine } from "../Tape.ts"
import { FORMAT_VERSION, type TapeId, type TapeStore } from "../TapeStore.ts"
import { type JsonLine, jsonLines } from "./jsonLines.ts"
import { create, type Made, type SessionRecord, snapshot } from "./records.ts"
import { refuse, storeFor, storeWith, type TapesError } from "./sessions.ts"

/** How a transfer reports. */
export interface Reporting {
  /** It is told at the start, every 256 records, and at the last one. */
  readonly onProgress?: ((progress: { readonly done: number; readonly total: number }) => Answer<unknown>) | undefined
}

const report = ({ onProgress }: Reporting, done: number, total: number) =>
  onProgress && (done % 256 === 0 || done === total)
    ? Effect.orDie(answer(() => onProgress({ done, total })))
    : Effect.void

/** The lines of a session's export, each with its newline. It takes no lease, and gives the session as it was at the start. */
export const exportSession = (id: TapeId, options: Reporting = {}): Stream.Stream<string, TapesError, TapeStore> =>
  Effect.gen(function* () {
    const { total, records } = yield* snapshot(yield* storeWith(id), id)
    let done = 0
    return Stream.succeed({ capstan: FORMAT_VERSION, export: id.session, records: total }).pipe(
      Stream.concat(records),
      Stream.tap(() => report(options, done++, total)),
      Stream.map((record) => `${JSON.stringify(record)}\n`)
    )
  }).pipe(Stream.unwrap)

const isHeader = Schema.is(
  Schema.Struct({ capstan: Schema.Literal(FORMAT_VERSION), export: Schema.String, records: Schema.Natural })
)
const isInboxRecord = Schema.is(Schema.Struct({ inbox: Schema.Struct({ key: Schema.String, data: Schema.Json }) }))
const [checkEntry, checkSidecarEntry] = [Schema.decodeUnknownSync(Entry), Schema.decodeUnknownSync(SidecarEntry)]

/** It throws what is wrong. `lengths` holds how many entries each tape has had so far. */
const recordOf = (value: unknown, lengths: Map<string | undefined, number>): SessionRecord => {
  const { entry, sidecar, inbox } = Predicate.isObject(value) ? value : {}
  const item = { inbox: frozen(inbox) }
  if (isInboxRecord(item)) return item
  if (!isStoredEntry(entry) || !(sidecar === undefined || Predicate.isString(sidecar))) {
    throw new Error("this line is neither an entry nor an inbox item")
  }
  const copy = frozen(entry)
  if (sidecar !== undefined) checkSidecarEntry(copy)
  else if (kinds.has(entry.kind)) checkEntry(copy)
  const expected = lengths.get(sidecar) ?? 0
  if (entry.position !== expected) throw new Error(`entry ${entry.position} stands where entry ${expected} should`)
  lengths.set(sidecar, expected + 1)
  return { entry: copy, sidecar }
}

/** Where an import goes. */
export interface ImportOptions extends Reporting {
  readonly namespace: string
  /** The default is the session's name in the export. */
  readonly as?: string | undefined
  /** What messages call the input, such as its path. */
  readonly source?: string | undefined
}

/** Makes a new session from the text or bytes of an export. It never overwrites, and makes all of it or nothing. */
export const importSession = <E, R>(
  input: Stream.Stream<Uint8Array | string, E, R>,
  options: ImportOptions
): Effect.Effect<Made, E | TapesError, R | TapeStore> =>
  Effect.gen(function* () {
    const { namespace, source = "input" } = options
    const store = yield* storeFor(namespace)
    const damage = (line: number, what: string) => refuse(`${source}:${line}: ${what}. Nothing was imported.`)
    const pull = yield* Stream.toPull(Stream.rechunk(jsonLines(input, damage), 1))
    const lines = Stream.fromPull(Effect.succeed(pull))

    const [first] = yield* Stream.runCollect(Stream.take(lines, 1))
    const header = first?.value
    const version = Predicate.hasProperty(header, "capstan") ? header.capstan : undefined
    if (Predicate.isNumber(version) && version > FORMAT_VERSION) return yield* newerFormat(source, version)
    if (!first || !isHeader(header))
      return yield* damage(first?.line ?? 1, "this is not the header of a Capstan export")

    const lengths = new Map<string | undefined, number>()
    let [done, last] = [0, first.line]
    const take = Effect.fnUntraced(function* ({ line, value }: JsonLine) {
      last = line
      if (++done > header.records) return yield* damage(line, `the header promises only ${header.records} records`)
      const record = Result.try(() => recordOf(value, lengths))
      if (Result.isFailure(record)) return yield* damage(line, oneLine(record.failure))
      yield* report(options, done, header.records)
      return record.success
    })
    const whole = Effect.suspend(() => {
      if (done < header.records) return damage(last, `the export ends here, after ${done} of ${header.records} records`)
      return lengths.has(undefined) ? Effect.void : damage(last, "the export has no entries")
    })
    yield* report(options, 0, header.records)
    const records = lines.pipe(Stream.mapEffect(take), Stream.onEnd(whole))
    return yield* create(store, { namespace, session: options.as ?? header.export }, records)
  }).pipe(Effect.scoped)
