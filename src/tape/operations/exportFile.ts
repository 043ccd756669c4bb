/** A session as JSON lines: a header that counts the records, and then one record a line. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Answer, answer } from "../../core/Answer.ts"
import { frozen } from "../../core/data/frozen.ts"
import { Entry } from "../Entry.ts"
import { SidecarEntry } from "../Sidecar.ts"
import { isStoredEntry, newerFormat } from "../store/storeRules.ts"
import { kinds, briefError } from "../Tape.ts"
import { FORMAT_VERSION, type TapeId, type TapeStore } from "../TapeStore.ts"
import { remove } from "./archiving.ts"
import { type JsonLine, jsonLines } from "./jsonLines.ts"
import { list } from "./listing.ts"
import { create, type Made, type SessionRecord, snapshot } from "./records.ts"
import { refuse, storeFor, storeWith, type TapesError } from "./sessions.ts"

/** How a transfer reports. */
export interface Reporting {
  /** Is called with the progress at the start, every 256 records, and at the last one. */
  readonly onProgress?: ((progress: { readonly done: number; readonly total: number }) => Answer<unknown>) | undefined
}

const report = ({ onProgress }: Reporting, done: number, total: number) =>
  onProgress && (done % 256 === 0 || done === total)
    ? Effect.orDie(answer(() => onProgress({ done, total })))
    : Effect.void

/** A session's children, and theirs. */
const childrenOf = Effect.fnUntraced(function* ({ namespace, session }: TapeId) {
  const byParent = Map.groupBy(yield* list(namespace, {}), ({ parent }) => parent)
  const family = new Set([session])
  for (const member of family) for (const child of byParent.get(member) ?? []) family.add(child.session)
  return [...family].slice(1)
})

/**
 * Exports a session as a Stream of JSON lines, each with its newline. It takes no lease, and gives the session as it
 * was when the export began. The session's timers and schedules are left out.
 */
export const exportSession = (
  id: TapeId,
  options: Reporting & { readonly children?: boolean | undefined } = {}
): Stream.Stream<string, TapesError, TapeStore> =>
  Effect.gen(function* () {
    const store = yield* storeWith(id)
    const own = yield* snapshot(store, id)
    const names = options.children ? yield* childrenOf(id) : []
    const children = yield* Effect.forEach(names, (session) => snapshot(store, { ...id, session }))
    const total = children.reduce((sum, child) => sum + child.total, own.total)
    const counted = children.map((child, index) => ({ session: names[index], records: child.total }))
    const header = { capstan: FORMAT_VERSION, export: id.session, records: total }
    let done = 0
    return Stream.succeed(names.length === 0 ? header : { ...header, children: counted }).pipe(
      Stream.concat(Stream.flatMap(Stream.make(own, ...children), ({ records }) => records)),
      Stream.tap(() => report(options, done++, total)),
      Stream.map((record) => `${JSON.stringify(record)}\n`)
    )
  }).pipe(Stream.unwrap)

/** `records` counts the children's too, which follow the session's own in this order. */
const isHeader = Schema.is(
  Schema.Struct({
    capstan: Schema.Literal(FORMAT_VERSION),
    export: Schema.String,
    records: Schema.Natural,
    children: Schema.optional(Schema.Array(Schema.Struct({ session: Schema.String, records: Schema.Natural })))
  })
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

/** Under another name, a session has its children under that name too. */
const newNames = (from: string, to: string, children: ReadonlyArray<{ readonly session: string }>) => {
  const under = (child: string) => `${to}/${child.startsWith(`${from}/`) ? child.slice(from.length + 1) : child}`
  const pairs = children.map(({ session }) => [session, under(session)] as const)
  return new Map(from === to || children.length === 0 ? [] : [[from, to], ...pairs])
}

/** Points a record's links between a parent and a child at their new names. */
const renamed = (record: SessionRecord, names: ReadonlyMap<string, string>): SessionRecord => {
  if (names.size === 0 || "inbox" in record || record.sidecar !== undefined) return record
  const moved = <A extends { readonly session: string }>(link: A) => ({
    ...link,
    session: names.get(link.session) ?? link.session
  })
  const entry = record.entry as Entry // `recordOf` has checked each kind that is named here.
  if (entry.kind === "child_started" || entry.kind === "child_ended") return { entry: frozen(moved(entry)) }
  if (entry.kind !== "turn_started" || entry.parent === undefined) return record
  return { entry: frozen({ ...entry, parent: moved(entry.parent) }) }
}

/** The options of `Tapes.import`: where the new session goes. */
export interface ImportOptions extends Reporting {
  readonly namespace: string
  /** The new session's name. The default is its name in the export. */
  readonly as?: string | undefined
  /** A name for the input in error messages, such as its path. */
  readonly source?: string | undefined
}

/** Makes a new session from the text or bytes of an export. It never overwrites, and makes all of it or nothing. */
export const importSession = <E, R>(
  input: Stream.Stream<Uint8Array | string, E, R>,
  options: ImportOptions
): Effect.Effect<Made & { readonly children?: ReadonlyArray<string> }, E | TapesError, R | TapeStore> =>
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

    const { children = [], export: original } = header
    const session = options.as ?? original
    const names = newNames(original, session, children)
    let [done, last] = [0, first.line]
    /** The records of one session, which has been given this many lines. */
    const recordsOf = (count: number) => {
      const [lengths, end] = [new Map<string | undefined, number>(), done + count]
      const take = Effect.fnUntraced(function* ({ line, value }: JsonLine) {
        last = line
        const record = Result.try(() => recordOf(value, lengths))
        if (Result.isFailure(record)) return yield* damage(line, briefError(record.failure))
        yield* report(options, ++done, header.records)
        return renamed(record.success, names)
      })
      const whole = Effect.suspend(() => {
        if (done < end) return damage(last, `the export ends here, after ${done} of ${header.records} records`)
        return lengths.has(undefined) ? Effect.void : damage(last, "the export has no entries")
      })
      return lines.pipe(Stream.take(count), Stream.mapEffect(take), Stream.onEnd(whole))
    }
    const made: Array<string> = []
    const rest = Effect.gen(function* () {
      for (const child of children) {
        const id = { namespace, session: names.get(child.session) ?? child.session }
        made.push((yield* create(store, id, recordsOf(child.records))).session)
      }
      const [more] = yield* Stream.runCollect(Stream.take(lines, 1))
      if (more) return yield* damage(more.line, `the header promises only ${header.records} records`)
    })
    yield* report(options, 0, header.records)
    const own = recordsOf(children.reduce((left, { records }) => left - records, header.records))
    // The session counts as being there only when its children are.
    const root = yield* create(store, { namespace, session }, Stream.onEnd(own, rest)).pipe(
      Effect.onError(() => Effect.ignore(Effect.forEach(made, (child) => remove({ namespace, session: child }))))
    )
    return made.length === 0 ? root : { ...root, children: made }
  }).pipe(Effect.scoped)
