/** What `cancel` and `quit` do to a session and its children. */
import * as Effect from "effect/Effect"
import { childrenOf, forgetChild } from "../agent/waiting/background.ts"
import type { StoreError } from "../core/Errors.ts"
import { Ids } from "../core/Ids.ts"
import { Inbox, keyOf } from "../session/Inbox.ts"
import type { Inboxes } from "../session/Sessions.ts"
import type { Store } from "../tape/siblings.ts"
import { optionalMembers } from "../tape/store/storeRules.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { awaitedOrKeptIn, lastTurn } from "../tape/turns.ts"
import { isDead } from "./unfinished.ts"

/** Whether the last turn has calls that wait, or is known to be dead. Without `isHeld`, another process may be running it. */
const isLeftOpen = Effect.fnUntraced(function* (store: Store, id: TapeId, wasDirect: boolean) {
  const turn = lastTurn(yield* readHeld(store, id))
  if (turn === undefined) return false
  if (awaitedOrKeptIn(turn.entries).length > 0) return true
  return !wasDirect && optionalMembers(store).isHeld !== undefined && (yield* isDead(store, id, turn))
})

/** It says whether there was anything to stop. */
export const stopWork = Effect.fnUntraced(function* (
  store: Store,
  inboxes: Inboxes,
  id: TapeId,
  dropsQueued: boolean
): Effect.fn.Return<boolean, StoreError> {
  const children = yield* childrenOf(store, id)
  // While a program's turn holds the tape, the first message of the inbox is still only queued.
  const wasDirect = !dropsQueued && (yield* inboxes.stop(id, { keys: [], direct: "running" }))
  /** Stores a cancel, and gives the keys of the work that it stops. With nothing to cancel it gives `undefined`. */
  const postCancel = Effect.gen(function* () {
    const { forked, line, next } = yield* Inbox.read(store, id)
    const keys = [...(dropsQueued ? line : wasDirect ? [] : (next?.work ?? [])), ...forked].map(keyOf)
    if (keys.length === 0 && !(yield* isLeftOpen(store, id, wasDirect))) return undefined
    yield* inboxes.post(id, { kind: "cancel", id: (yield* Ids)(16), session: id.session, keys })
    return keys
  })
  const keys = yield* inboxes.exclusively(id, Effect.uninterruptible(postCancel))
  const stopped = yield* inboxes.stop(id, { keys: keys ?? [], direct: dropsQueued ? "all" : "none" })
  let hadChild = false
  // A child that has had to wait goes on from its own inbox.
  for (const child of children) {
    hadChild = (yield* stopWork(store, inboxes, child, true)) || hadChild
    yield* forgetChild(store, id, child)
  }
  return wasDirect || stopped || keys !== undefined || hadChild
})
