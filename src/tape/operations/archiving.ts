/** Putting a session aside, and removing it. */
import * as Effect from "effect/Effect"
import { clip } from "../../core/text/clip.ts"
import { MAX_NAME } from "../../core/sizes.ts"
import { clear, mark, type Store } from "../siblings.ts"
import type { Lease, TapeId, TapeStore } from "../TapeStore.ts"
import { create, type Made, snapshot } from "./records.ts"
import { exists, hold, type TapesError } from "./sessions.ts"

/** The name for a copy of a session. The copy is in the same namespace. */
export interface Naming {
  /** The new session's name. The default is the first free one of the form `SESSION.archive-1` or `SESSION.fork-1`. */
  readonly as?: string | undefined
}

export const copyId = Effect.fnUntraced(function* (store: Store, id: TapeId, what: string, { as }: Naming) {
  for (let count = 1; ; count++) {
    const suffix = `.${what}-${count}`
    const copy = { namespace: id.namespace, session: as ?? clip(id.session, MAX_NAME - suffix.length) + suffix }
    if (as !== undefined || !(yield* exists(store, copy))) return copy
  }
})

/** The session that an archive's default name shows it to come from. */
export const sourceInName = ({ session }: TapeId) => /^(.+)\.archive-\d+$/s.exec(session)?.[1]

const copy = Effect.fnUntraced(function* (store: Store, id: TapeId, naming: Naming) {
  const { records } = yield* snapshot(store, id)
  const archived = yield* copyId(store, id, "archive", naming)
  return yield* create(store, archived, records, sourceInName(archived) === id.session ? undefined : id.session)
})

export const discard = (store: Store, lease: Lease) =>
  Effect.uninterruptible(Effect.andThen(mark(store, lease), clear(store, lease)))

/** Copies a session, with its sidecars and its inbox, to a new one. */
export const archive = (id: TapeId, naming: Naming = {}): Effect.Effect<Made, TapesError, TapeStore> =>
  Effect.scoped(Effect.flatMap(hold(id), ({ store }) => copy(store, id, naming)))

/**
 * Archives a session and then removes it, so that its next turn starts afresh. Returns the archive's name and length.
 */
export const reset = (id: TapeId, naming: Naming = {}): Effect.Effect<Made, TapesError, TapeStore> =>
  Effect.scoped(
    Effect.flatMap(hold(id), ({ store, lease }) => Effect.tap(copy(store, id, naming), discard(store, lease)))
  )

/** Removes a session, with its sidecars and its inbox. Returns the number of entries that it had. */
export const remove = (id: TapeId): Effect.Effect<number, TapesError, TapeStore> =>
  Effect.scoped(Effect.flatMap(hold(id), ({ store, lease }) => Effect.as(discard(store, lease), lease.length)))
