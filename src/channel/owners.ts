/** Whose a session is, and who asked for a call that waits. Both are read from the store. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { askersOf, type Where } from "../agent/tools/answers.ts"
import type { StoreError } from "../core/Errors.ts"
import type { Pending } from "../core/StreamEvent.ts"
import { asItem } from "../session/Inbox.ts"
import type { EntryOf } from "../tape/Entry.ts"
import { shelfId } from "../tape/siblings.ts"
import { readTape } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { asksIn, lastTurn } from "../tape/turns.ts"

type Owner = { readonly caller: Schema.Json | undefined }

/** The first turn's start. A tape that has something to read but no turn gives `true`. */
const startOf = Effect.fnUntraced(function* (id: TapeId) {
  let hasContent = false
  for (let from = 0, limit = 1; ; from += limit, limit = 64) {
    const page = yield* readTape(id, { from, limit })
    const start = page.find((entry) => entry.kind === "turn_started")
    hasContent ||= page.some(({ kind }) => kind !== "dropped" && kind !== "handled")
    if (start !== undefined || page.length < limit) return start ?? hasContent
  }
})

/** The first message in an inbox or on a shelf, where it may be a timer or have been set aside. */
const firstMessage = (id: TapeId) =>
  TapeStore.use((store) =>
    Effect.map(store.inbox(id), (items) =>
      items
        .flatMap(({ data }) =>
          Predicate.isObject(data) ? Option.toArray(asItem(data.message ?? data.setAside ?? data)) : []
        )
        .find((item) => item.kind === "message")
    )
  )

const rootOwner = Effect.fnUntraced(function* (id: TapeId, first: EntryOf<"turn_started">) {
  const seen = new Set([id.session])
  for (let start = first; ;) {
    const session = start.parent?.session ?? start.envelope?.forkOf
    if (typeof session !== "string" || seen.has(session)) return { caller: start.caller }
    const above = yield* startOf({ ...id, session })
    // A session that began later has only taken the name of one that was removed.
    if (typeof above === "boolean" || above.at > start.at) return { caller: start.caller }
    seen.add(session)
    start = above
  }
})

/**
 * Finds who owns a session: the caller of its first turn or, until there is one, of the first queued message. A child
 * or a fork has its root's owner. Returns `undefined` for a session that nobody has begun.
 */
export const ownerOf = Effect.fnUntraced(function* (
  id: TapeId
): Effect.fn.Return<Owner | undefined, StoreError, TapeStore> {
  const known = yield* startOf(id)
  if (typeof known !== "boolean") return yield* rootOwner(id, known)
  // A message moves from the shelf to the inbox to the tape, so it is looked for in that order.
  const [shelved, queued, start] = yield* Effect.all([firstMessage(shelfId(id)), firstMessage(id), startOf(id)])
  if (typeof start !== "boolean") return yield* rootOwner(id, start)
  const message = queued ?? shelved
  if (start || message) return { caller: message?.caller }
  // The name of a fork that is yet to be made is not free for the taking.
  const home = /^(.+)\.aside-[0-9a-f]{12}$/s.exec(id.session)?.[1]
  return home === undefined ? undefined : ((yield* ownerOf({ ...id, session: home })) ?? { caller: undefined })
})

/** @internal The call with this id, answered or not, and the caller whose turn made it. There are two if a session was copied. */
export const findAsks = Effect.fnUntraced(function* (
  id: string,
  where: Where = {}
): Effect.fn.Return<Array<TapeId & Owner & { readonly call: Pending }>, StoreError, TapeStore> {
  return (yield* askersOf(yield* TapeStore, id, where)).flatMap(({ tape, entries }) => {
    const ask = entries.findLast((entry) => asksIn(entry).includes(id))
    if (ask?.kind !== "approval_requested" && ask?.kind !== "child_ended") return []
    const asked = ask.kind === "child_ended" ? ask.pending!.find((each) => each.id === id)! : ask
    const call = {
      id,
      name: asked.name,
      arguments: asked.arguments,
      reason: asked.reason,
      needsReply: asked.needsReply
    }
    const kept = entries.filter((entry) => entry.kind === "call_kept").find((each) => each.call.id === ask.callId)
    return [{ ...tape, call, caller: (kept ?? lastTurn(entries)!.start).caller }]
  })
})
