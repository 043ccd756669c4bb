/** The calls that wait for a person, found and answered from the tape alone, with no runtime and no lease. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { InvalidInput, NotFound, type StoreError } from "../core/Errors.ts"
import { frozen } from "../core/frozen.ts"
import type { Pending } from "../core/StreamEvent.ts"
import { namespaceOr } from "../stage/Turn.ts"
import type { Entry } from "../tape/Entry.ts"
import { readHeld } from "../tape/Tape.ts"
import { type TapeId, TapeStore } from "../tape/TapeStore.ts"
import { asksIn, lastTurn, pendingIn } from "../tape/turns.ts"
import { answersIn, Approval, enqueueAnswer } from "./approval.ts"

/** Where to look. With no session, that is every session of the namespace, the most recently written first. */
export interface Where {
  readonly namespace?: string | undefined
  readonly session?: string | undefined
}

const tapesOf = Effect.fnUntraced(function* (store: TapeStore["Service"], { namespace: named, session }: Where) {
  const namespace = yield* namespaceOr(named)
  const found = session === undefined ? yield* store.list(namespace) : [{ session }]
  return found.map((tape): TapeId => ({ namespace, session: tape.session }))
})

/** One damaged session must not keep the others' calls waiting. */
const lastEntries = (store: TapeStore["Service"], tape: TapeId, where: Where) =>
  readHeld(store, tape).pipe(
    Effect.map(lastTurn),
    // What a child asks is on its root's tape too, and is answered there.
    Effect.map((turn) => (turn === undefined || turn.start.parent?.delegated ? [] : turn.entries)),
    Effect.catchIf(
      ({ reason }) => reason === "corrupt" && where.session === undefined,
      ({ message }) => Effect.as(Effect.logWarning(message), [])
    )
  )

/** The calls that nobody has answered yet. */
export const list = Effect.fnUntraced(function* (
  where: Where = {}
): Effect.fn.Return<Array<Pending & TapeId>, StoreError, TapeStore> {
  const store = yield* TapeStore
  const waiting: Array<Pending & TapeId> = []
  for (const tape of yield* tapesOf(store, where)) {
    const pending = pendingIn(yield* lastEntries(store, tape, where))
    const queued = pending.length === 0 ? [] : answersIn(yield* store.inbox(tape)).map(({ id }) => id)
    for (const each of pending) if (!queued.includes(each.id)) waiting.push({ ...each, ...tape })
  }
  return waiting
})

/** The sessions whose last turn has asked under this id. Ids are random, so there are two only if one is a copy. */
const askersOf = Effect.fnUntraced(function* (store: TapeStore["Service"], id: string, where: Where) {
  const askers: Array<{ readonly tape: TapeId; readonly entries: ReadonlyArray<Entry> }> = []
  for (const tape of yield* tapesOf(store, where)) {
    const entries = yield* lastEntries(store, tape, where)
    if (entries.some((entry) => asksIn(entry).includes(id))) askers.push({ tape, entries })
  }
  return askers
})

/** Stores an answer durably, and gives the session to resume. The first answer stands; repeating it does nothing. */
export const answer = Effect.fnUntraced(function* (
  id: string,
  approval: Approval,
  where: Where = {}
): Effect.fn.Return<TapeId, NotFound | InvalidInput | StoreError, TapeStore> {
  yield* Effect.mapError(
    Schema.encodeUnknownEffect(Schema.toCodecJson(Approval))(frozen(approval)),
    ({ message }) => new InvalidInput({ message: `This is not an answer: ${message}` })
  )
  const store = yield* TapeStore
  const [found, other] = yield* askersOf(store, id, where)
  if (other !== undefined) {
    const message = `The sessions "${found?.tape.session}" and "${other.tape.session}" both have a call "${id}": one is a copy. Name the session. Nothing was changed.`
    return yield* new InvalidInput({ message })
  }
  if (found !== undefined) {
    const { tape, entries } = found
    const pending = pendingIn(entries).find((each) => each.id === id)
    if (pending?.needsReply && approval.approved && approval.reply === undefined)
      return yield* new InvalidInput({
        message: `The call "${id}" is a question, and takes a reply: ${pending.reason}`
      })
    if (pending !== undefined && (yield* enqueueAnswer(store, tape, id, approval)).status === "accepted") return tape

    // An answer moves from the inbox to the tape, so it is looked for in that order.
    const standing =
      answersIn(yield* store.inbox(tape)).find((each) => each.id === id)?.approval ??
      (yield* readHeld(store, tape))
        .filter((entry) => entry.kind === "approval_answered")
        .find((each) => each.id === id)
    if (standing?.approved === approval.approved && standing.reply === approval.reply) return tape
    const fate =
      standing === undefined
        ? "cancelled"
        : standing.reply !== undefined
          ? "answered"
          : standing.approved
            ? "approved"
            : "denied"
    return yield* new InvalidInput({ message: `The call "${id}" has already been ${fate}. Nothing was changed.` })
  }
  return yield* new NotFound({ message: `No call "${id}" is waiting for approval. Nothing was changed.` })
})
