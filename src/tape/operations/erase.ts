/** Removes a session or a caller, with all that came from them, and then has the store clear its files. */
import * as Effect from "effect/Effect"
import { StoreError } from "../../core/Errors.ts"
import { partialIn, settle } from "../siblings.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"
import { discard } from "./archiving.ts"
import { eraseNotes } from "./eraseNotes.ts"
import { isCaller, type Whose } from "./listing.ts"
import { type Relations, makeRelationsReader, withDescendants } from "./relatives.ts"
import { outsideItsTurn, refuse, storeFor, type TapesError } from "./sessions.ts"

/** What to erase: one session, or every session that a caller has written in. */
export type Subject =
  | (TapeId & { readonly caller?: undefined })
  | { readonly namespace: string; readonly caller: Whose; readonly session?: undefined }

/** The result of `Tapes.erase`: which sessions were erased, and which could not be read. */
export interface Erased {
  readonly sessions: ReadonlyArray<string>
  /** Damaged sessions that were left, although their unreadable part may belong to the subject. */
  readonly unreadable: ReadonlyArray<string>
  /** Whether the store has also cleared what it removed from its files. Postgres does not. */
  readonly isPurged: boolean
}

/** A turn that was running may have begun a child or queued a report, so the namespace is looked at again. */
const ROUNDS = 8

const writtenBy = (all: ReadonlyMap<string, Relations>, wanted: Whose) => {
  const isTheirs = isCaller(wanted)
  const turns = [...all].flatMap(([session, { writers }]) =>
    writers.filter(({ caller }) => isTheirs(caller)).map(({ home }) => ({ session, home }))
  )
  return [...turns.map(({ session }) => session), ...turns.flatMap(({ home }) => home ?? [])]
}

/**
 * Erases sessions for good, with their children, forks, archives, sidecars, queued work, timers and notes. A session
 * that the caller shares with others is erased whole. With `dryRun`, it only says which would go. If it is killed, run
 * it again.
 */
export const erase = Effect.fnUntraced(function* (
  { namespace, session, caller }: Subject,
  { dryRun = false }: { readonly dryRun?: boolean | undefined } = {}
): Effect.fn.Return<Erased, TapesError, TapeStore> {
  if ((session === undefined) === (caller === undefined))
    return yield* refuse("Name either the session or the caller to erase.")
  const store = yield* storeFor(namespace)
  const idOf = (name: string) => ({ namespace, session: name })
  const eraseOne = (name: string) =>
    Effect.scoped(Effect.flatMap(store.acquire(idOf(name)), (lease) => discard(store, lease)))
  if (session !== undefined) yield* outsideItsTurn(store, idOf(session))
  // What a killed removal or copy left may no longer say whose it was.
  for (const name of dryRun ? [] : yield* partialIn(store, namespace))
    yield* Effect.scoped(Effect.flatMap(store.acquire(idOf(name)), (lease) => settle(store, lease)))

  const survey = makeRelationsReader(store, namespace)
  const erased = new Set<string>()
  const isTheirs = caller === undefined ? () => false : isCaller(caller)
  for (let round = 0; round < ROUNDS; round++) {
    const all = yield* survey
    const roots = caller === undefined ? [session] : writtenBy(all, caller)
    const family = withDescendants(all, [...roots, ...erased])
    const present = [...family].filter((name) => all.has(name))
    for (const name of present) erased.add(name)
    // Notes go first, while the sessions that saved them can still be found.
    if (!dryRun) yield* eraseNotes(store, namespace, (note) => isTheirs(note.caller) || family.has(note.session ?? ""))
    if (dryRun || present.length === 0) {
      // A session with no entries and no queued work can still have sidecars, or a shelf of timers that were removed.
      if (!dryRun && session !== undefined && !erased.has(session)) yield* eraseOne(session)
      const unreadable = [...all].flatMap(([name, { isDamaged }]) => (isDamaged && !family.has(name) ? name : []))
      const purge = dryRun ? undefined : store.purge
      if (purge !== undefined) yield* purge
      return { sessions: [...erased], unreadable, isPurged: purge !== undefined }
    }
    for (const name of present) yield* outsideItsTurn(store, idOf(name))
    // A session goes before the one that leads to it, so a second run finds whatever a killed one left.
    for (const name of present.toReversed()) yield* eraseOne(name)
  }
  const message = `These sessions were erased ${ROUNDS} times, and are still being written. Stop their messages, and erase again.`
  return yield* new StoreError({ reason: "conflict", message })
})
