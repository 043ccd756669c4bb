/** Who has written in each session of a namespace, and which sessions came from which. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { archivedFrom, shelfId, type Store } from "../siblings.ts"
import type { StoredEntry, TapeId } from "../TapeStore.ts"
import { sourceInName } from "./archiving.ts"
import { Forked, forkFor } from "./fork.ts"
import { entriesOf, isDamage } from "./sessions.ts"

/** What a session's records say of callers and of other sessions. */
export interface Relations {
  /** Each caller of a turn or of queued work. For a turn on an aside, `home` is the session that gets the exchange. */
  readonly writers: Array<{ readonly caller: Schema.Json; readonly home?: string | undefined }>
  /** The sessions that it is a child or a copy of. */
  readonly sources: Set<string>
  /** The children that its calls began. Through these, the children of a deleted child are found. */
  readonly children: Set<string>
  isDamaged: boolean
}

const at = (value: unknown, ...path: Array<string>) =>
  path.reduce((inner, name) => (Predicate.hasProperty(inner, name) ? inner[name] : undefined), value)

const textAt = (value: unknown, ...path: Array<string>) => [at(value, ...path)].find(Predicate.isString)

const isForked = Schema.is(Forked)

/** Reads one session. Entries are not decoded, so one that this release cannot read still gives its caller. */
const relationsOf = Effect.fnUntraced(function* (store: Store, id: TapeId) {
  const found: Relations = { writers: [], sources: new Set(), children: new Set(), isDamaged: false }
  const addSource = (session: string | undefined) => session !== undefined && found.sources.add(session)
  const addWriter = (record: unknown) => {
    const caller = at(record, "caller") as Schema.Json | undefined // A store holds only JSON.
    const [named, key = ""] = [textAt(record, "envelope", "forkOf"), textAt(record, "key")]
    // Any envelope can have a `forkOf`, so it counts only if this session has the name of that one's aside.
    const home =
      named !== undefined && forkFor({ ...id, session: named }, key).session === id.session ? named : undefined
    if (caller !== undefined) found.writers.push({ caller, home })
    addSource(home)
  }
  let turns = 0
  const take = (entry: StoredEntry) => {
    if (entry.kind === "turn_started" && turns++ === 0) addSource(textAt(entry, "parent", "session"))
    if (entry.kind === "turn_started" || entry.kind === "call_kept") addWriter(entry)
    if (entry.kind === "event" && isForked(entry)) addSource(entry.data.parent)
    const child = entry.kind === "child_started" ? textAt(entry, "session") : undefined
    if (child?.startsWith(`${id.session}/`)) found.children.add(child)
  }
  const reading = Effect.gen(function* () {
    addSource((yield* archivedFrom(store, id)) ?? sourceInName(id))
    yield* Stream.runForEachArray(entriesOf(store, id), (page) => Effect.sync(() => page.forEach(take)))
    // A timer and work that is set aside each wrap a message.
    for (const { data } of [...(yield* store.inbox(id)), ...(yield* store.inbox(shelfId(id)))])
      [data, at(data, "message"), at(data, "setAside")].forEach(addWriter)
  })
  yield* Effect.catchIf(reading, isDamage, () => Effect.sync(() => (found.isDamaged = true)))
  return found
})

/** Gives the effect that reads a namespace. When it is run again, it reads only the sessions that may have changed. */
export const makeRelationsReader = (store: Store, namespace: string) => {
  const known = new Map<string, Relations>()
  return Effect.gen(function* () {
    const shelves = shelfId({ namespace, session: "" }).namespace
    const queued = [...(yield* store.inboxes(namespace)), ...(yield* store.inboxes(shelves))]
    const all = new Map<string, Relations>()
    for (const { session } of queued) all.set(session, yield* relationsOf(store, { namespace, session }))
    for (const tape of yield* store.list(namespace)) {
      const [{ session }, key] = [tape, JSON.stringify(tape)]
      if (all.has(session)) continue
      known.set(key, known.get(key) ?? (yield* relationsOf(store, { namespace, session })))
      all.set(session, known.get(key)!)
    }
    return all
  }).pipe(
    // Another process has removed a session as it was being read.
    Effect.retry({ while: ({ reason }) => reason === "conflict", times: 3 })
  )
}

/** These sessions, and then all that came from them. Each stands after the one through which it was found. */
export const withDescendants = (all: ReadonlyMap<string, Relations>, roots: Iterable<string>) => {
  const derived = Map.groupBy(
    [...all].flatMap(([session, { sources }]) => [...sources].map((source) => ({ source, session }))),
    ({ source }) => source
  )
  const family = new Set(roots)
  for (const member of family) {
    for (const { session } of derived.get(member) ?? []) family.add(session)
    for (const child of all.get(member)?.children ?? []) family.add(child)
  }
  return family
}
