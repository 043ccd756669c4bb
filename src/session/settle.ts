/** Takes items out of an inbox, each in the same commit as the entry that says what became of it. */
import * as Effect from "effect/Effect"
import { closeLast } from "../agent/waiting/unfinished.ts"
import type { ErrorJson } from "../core/Errors.ts"
import type { Draft, EntryOf } from "../tape/Entry.ts"
import type { HeldTape } from "../tape/Tape.ts"
import { lastTurn } from "../tape/turns.ts"
import { Inbox, type Item, keyOf, keysOf } from "./Inbox.ts"
import { claimsIn } from "./withdrawals.ts"

/** How some work ended. */
export interface Ending {
  readonly status: EntryOf<"handled">["status"]
  readonly error?: ErrorJson | undefined
}

/** Records the endings, by inbox key, and all else that needs no turn. It gives each item with its entry. */
export const settle = Effect.fnUntraced(function* (tape: HeldTape, endings: ReadonlyMap<string, Ending>) {
  // It is read under the lease, so nobody else can take these items first.
  const inbox = yield* Inbox.read(tape.store, tape.id)
  const { dead, items } = inbox
  if (items.some((item) => item.kind === "cancel" && !item.sparesTurn && !dead.has(item)))
    yield* closeLast(tape, "none")
  const started = lastTurn(tape.entries)?.start.key

  const entryOf = (item: Item): Draft | undefined => {
    const key = keyOf(item)
    const reason = dead.get(item)
    if (endings.has(key)) return { kind: "handled", key, ...endings.get(key)! }
    if (reason !== undefined) {
      const hasBegun = item.kind === "message" && item.id === started && item.session === tape.id.session
      return hasBegun ? { kind: "handled", key, status: "cancelled" } : { kind: "dropped", key, reason }
    }
    if (item.kind === "cancel" || (item.kind === "message" && inbox.hasReturned(item)))
      return { kind: "handled", key, status: "done" }
    if (item.kind !== "returned" || inbox.isMidTurn) return undefined
    return { kind: "message", message: { role: "user", content: item.content }, source: "fork", key }
  }

  const settled = items.flatMap((item) => {
    const entry = entryOf(item)
    return entry === undefined ? [] : [{ item, entry }]
  })
  const gone = settled.flatMap(({ item }) => [item, ...inbox.notesOf(item).filter((note) => !dead.has(note))])
  // A process that died as a turn began has left that turn's key behind.
  const unused = gone.flatMap(({ kind, id }) =>
    kind === "message" && inbox.keys.has(`turn:${id}`) ? `turn:${id}` : []
  )
  yield* tape.commit(
    settled.map(({ entry }) => entry),
    [...gone.flatMap(keysOf), ...unused, ...claimsIn(inbox)]
  )
  return settled
})
