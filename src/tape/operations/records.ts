/** A whole session as a stream of records, and a new session from one. Forks, archives and imports are made of these. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { MAX_NAME } from "../../core/sizes.ts"
import { isReference } from "../attachments.ts"
import {
  acquireSibling,
  clear,
  isPartial,
  mark,
  recordSource,
  settle,
  sidecarId,
  sidecarsOf,
  type Store,
  unmark
} from "../siblings.ts"
import { checkSidecar, SIDECAR_PAGE } from "../Sidecar.ts"
import { tapeName } from "../store/storeRules.ts"
import type { InboxItem, Lease, StoredEntry, TapeId } from "../TapeStore.ts"
import { entriesOf, exists, lengthOf, missing, outsideItsTurn, PAGE, readAfter, refuse, vanished } from "./sessions.ts"

/** An entry of the session or of one of its sidecars, or an item that is queued in its inbox. */
export type SessionRecord =
  | { readonly entry: StoredEntry; readonly sidecar?: string | undefined }
  | { readonly inbox: InboxItem }

/** A session that a fork, an archive or an import has made, with the number of entries on its own tape. */
export interface Made {
  readonly session: string
  readonly length: number
}

export const sidecarEntries = (store: Store, id: TapeId, name: string, length?: number) =>
  Stream.mapEffect(entriesOf(store, sidecarId(id, name), length, SIDECAR_PAGE), (entry) => checkSidecar(name, entry))

/** Ends a copy that was made with no lease. It fails if the session was removed meanwhile. */
export const checkNotRemoved = (store: Store, id: TapeId, last: StoredEntry | undefined) =>
  Effect.gen(function* () {
    if ((yield* isPartial(store, id)) || !(yield* readAfter(store, id, last, 0))) return yield* vanished(id)
  })

/** The session as it is at one moment, whatever is appended while the records are read. */
export const snapshot = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  let length = yield* lengthOf(store, id)
  if (length === 0) return yield* missing(id)
  for (;;) {
    const inbox = yield* store.inbox(id)
    const sidecars = yield* sidecarsOf(store, id)
    const [last, ...later] = yield* store.read(id, { from: length - 1 })
    if (last === undefined) return yield* vanished(id)
    length += later.length
    if (later.length > 0) continue
    const recordsOf = ({ name, length }: (typeof sidecars)[number]) =>
      Stream.map(sidecarEntries(store, id, name, length), (entry) => ({ sidecar: name, entry }))
    const parts: Array<Stream.Stream<SessionRecord, Stream.Error<ReturnType<typeof entriesOf>>>> = [
      // An attachment is stored before any entry that refers to it.
      ...sidecars.filter(({ name }) => isReference(name)).map(recordsOf),
      Stream.map(entriesOf(store, id, length), (entry) => ({ entry })),
      ...sidecars.filter(({ name }) => !isReference(name)).map(recordsOf),
      Stream.fromIterable(inbox.map((item) => ({ inbox: item }))),
      Stream.drain(Stream.fromEffect(checkNotRemoved(store, id, last)))
    ]
    const total = sidecars.reduce((sum, sidecar) => sum + sidecar.length, length + inbox.length)
    return { total, records: Stream.flatten(Stream.fromIterable(parts)) }
  }
})

const CONSUMING = new Set(["dropped", "handled", "message"])

/** The inbox key that an entry shows to be used. */
const usedKey = (entry: StoredEntry) => {
  if (!Predicate.hasProperty(entry, "key") || !Predicate.isString(entry.key)) return undefined
  return entry.kind === "turn_started" ? `turn:${entry.key}` : CONSUMING.has(entry.kind) ? entry.key : undefined
}

/** Commits entries that were made on another tape, and uses up their keys on this one. */
export const appendCopies = Effect.fnUntraced(function* (
  store: Store,
  lease: Lease,
  entries: readonly [StoredEntry, ...Array<StoredEntry>]
) {
  const consume: Array<string> = []
  for (const key of new Set(entries.flatMap((entry) => usedKey(entry) ?? []))) {
    if ((yield* store.enqueue(lease.tape, { key, data: null })).status !== "consumed") consume.push(key)
  }
  yield* store.append(lease, entries, consume)
})

export const appendToSidecar = (
  store: Store,
  held: Lease,
  name: string,
  entries: Arr.NonEmptyReadonlyArray<StoredEntry>
) =>
  Effect.flatMap(acquireSibling(store, held, sidecarId(held.tape, name)), (lease) =>
    store.append(
      lease,
      Arr.map(entries, (entry, index) => ({ ...entry, position: lease.length + index }))
    )
  ).pipe(Effect.scoped)

const fill = Effect.fnUntraced(function* <E, R>(
  store: Store,
  lease: Lease,
  records: Stream.Stream<SessionRecord, E, R>
) {
  let batch: Array<StoredEntry> = []
  let sidecar: string | undefined
  let length = 0
  const flush = Effect.suspend(() => {
    const entries = batch
    batch = []
    if (!Arr.isArrayNonEmpty(entries)) return Effect.void
    return sidecar === undefined ? appendCopies(store, lease, entries) : appendToSidecar(store, lease, sidecar, entries)
  })
  const take = Effect.fnUntraced(function* (record: SessionRecord) {
    if ("inbox" in record) return yield* Effect.andThen(flush, Effect.asVoid(store.enqueue(lease.tape, record.inbox)))
    const isFull = batch.length >= (sidecar === undefined ? PAGE : SIDECAR_PAGE)
    // A key's receipt gives the position at which its commit began.
    if (isFull || record.sidecar !== sidecar || usedKey(record.entry) !== undefined) yield* flush
    sidecar = record.sidecar
    batch.push(record.entry)
    if (sidecar === undefined) length++
  })
  yield* Effect.andThen(Stream.runForEach(records, take), flush)
  return length
})

/** Makes a session that does not exist yet. Whatever stops it half-way, none of the session is there afterwards. */
export const create = Effect.fnUntraced(function* <E, R>(
  store: Store,
  id: TapeId,
  records: Stream.Stream<SessionRecord, E, R>,
  archiveOf?: string
) {
  if (id.session === "" || id.session.length > MAX_NAME) {
    return yield* refuse(`A session id must have from 1 to ${MAX_NAME} characters.`)
  }
  const taken = refuse(`There is already a ${tapeName(id)}, which was left as it is. Choose another name.`)
  if (yield* exists(store, id)) return yield* taken
  yield* outsideItsTurn(store, id)
  const lease = yield* store.acquire(id)
  if ((yield* settle(store, lease)) > 0 || (yield* store.inbox(id)).length > 0) return yield* taken
  const length = yield* mark(store, lease).pipe(
    Effect.andThen(archiveOf === undefined ? Effect.void : recordSource(store, lease, archiveOf)),
    Effect.andThen(fill(store, lease, records)),
    Effect.tap(unmark(store, lease)),
    // Should this fail too, the mark stays, and the next writer tries again.
    Effect.onError(() => Effect.ignore(clear(store, lease)))
  )
  const made: Made = { session: id.session, length }
  return made
}, Effect.scoped)
