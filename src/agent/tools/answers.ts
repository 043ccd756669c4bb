import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { InvalidInput, NotFound, type StoreError } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import type { Pending } from "../../core/StreamEvent.ts"
import { namespaceOr } from "../../stage/Turn.ts"
import type { Awaited, Entry } from "../../tape/Entry.ts"
import { asStored } from "../../tape/redaction.ts"
import { newestFirst, optionalMembers } from "../../tape/store/storeRules.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type InboxItem, type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { asksIn, awaitedOrKeptIn, isForPerson, lastTurn, type RecordedTurn } from "../../tape/turns.ts"
/** The calls that wait for a person, found and answered from the tape alone, with no runtime and no lease. */

/**
 * A person's answer to a pending call. The model is told the `reason` of a refusal, `reply` answers a question, and
 * `by` is recorded.
 */
export const Approval = Schema.Struct({
  approved: Schema.Boolean,
  reason: Schema.optional(Schema.String),
  reply: Schema.optional(Schema.String),
  by: Schema.optional(Schema.Json)
})
/**
 * A person's answer to a pending call. The model is told the `reason` of a refusal, `reply` answers a question, and
 * `by` is recorded.
 */
export type Approval = typeof Approval.Type

/** An answer waits in its session's inbox, under this key, for whoever next holds the tape. */
export const answerKey = (id: string) => `approval:${id}`

/** Of two answers to one call, the first stands. `resume` is the work that a router is about to queue for it. */
export const enqueueAnswer = (
  store: TapeStore["Service"],
  tape: TapeId,
  id: string,
  approval: Approval,
  resume?: object
) => {
  const { approved, reason, reply, by } = approval
  // `frozen` leaves out the fields that are undefined.
  return store.enqueue(tape, {
    key: answerKey(id),
    data: frozen({ approved, reason, reply, by, resume }) as Schema.Json
  })
}

const asApproval = Schema.decodeUnknownOption(Approval)

/** The answers that have arrived in an inbox. */
export const answersIn = (inbox: ReadonlyArray<InboxItem>) =>
  inbox
    .filter(({ key }) => key.startsWith(answerKey("")))
    .map(({ key, data }) => ({
      key,
      id: key.slice(answerKey("").length),
      approval: Option.getOrUndefined(asApproval(data))
    }))

/**
 * Where to look for pending calls. With no `session`, every session of the namespace is searched, the most recently
 * written first.
 */
export interface Where {
  readonly namespace?: string | undefined
  readonly session?: string | undefined
}

/** The tapes that may have a call that waits or, with an id, that call. */
const tapesOf = Effect.fnUntraced(function* (
  store: TapeStore["Service"],
  { namespace: named, session }: Where,
  id?: string
) {
  const namespace = yield* namespaceOr(named)
  if (session !== undefined) return [{ namespace, session }]
  const found = yield* optionalMembers(store).asking?.(namespace, id) ?? store.list(namespace)
  return found.toSorted(newestFirst).map((tape): TapeId => ({ namespace, session: tape.session }))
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

/** All that calls wait for, and that has not come yet. */
export const listAwaited = Effect.fnUntraced(function* (where: Where) {
  const store = yield* TapeStore
  const waiting: Array<Awaited & TapeId> = []
  for (const tape of yield* tapesOf(store, where)) {
    const awaited = awaitedOrKeptIn(yield* lastEntries(store, tape, where))
    const queued = awaited.length === 0 ? [] : answersIn(yield* store.inbox(tape)).map(({ id }) => id)
    for (const each of awaited) if (!queued.includes(each.id)) waiting.push({ ...each, ...tape })
  }
  return waiting
})

/**
 * Lists the calls that wait for a person's answer and have not expired. It needs only the `TapeStore`.
 *
 * @example
 * for (const call of yield* Approvals.list({ session: "ada" })) console.log(call.id, call.name, call.reason)
 */
export const list = (where: Where = {}): Effect.Effect<Array<Pending & TapeId>, StoreError, TapeStore> =>
  Effect.zipWith(listAwaited(where), Clock.currentTimeMillis, (all, now) =>
    all.filter((each) => isForPerson(each) && (each.until ?? Infinity) > now)
  )

/** The answer of a call whose time is up. */
export const expired: Approval = { approved: false, reason: "No answer came in time.", by: "timeout" }

export const isExpired = ({ approved, reason, by }: Approval) =>
  !approved && reason === expired.reason && by === expired.by

/** The sessions whose last turn has asked under this id. Ids are random, so there are two only if one is a copy. */
export const askersOf = Effect.fnUntraced(function* (store: TapeStore["Service"], id: string, where: Where) {
  const askers: Array<{ readonly tape: TapeId; readonly entries: ReadonlyArray<Entry> }> = []
  for (const tape of yield* tapesOf(store, where, id)) {
    const entries = yield* lastEntries(store, tape, where)
    if (entries.some((entry) => asksIn(entry).includes(id))) askers.push({ tape, entries })
  }
  return askers
})

/** `Approvals.answer`. What `resumeOf` gives is stored in the same write as the answer. */
export const storeAnswer = Effect.fnUntraced(function* (
  id: string,
  approval: Approval,
  where: Where,
  resumeOf?: (tape: TapeId, start: RecordedTurn["start"]) => object | undefined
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
    const pending = awaitedOrKeptIn(entries).find((each) => each.id === id)
    if (pending?.waitsFor !== undefined)
      return yield* new InvalidInput({ message: `The call "${id}" takes no answer from a person. ${pending.reason}` })
    if ((pending?.until ?? Infinity) <= (yield* Clock.currentTimeMillis)) yield* enqueueAnswer(store, tape, id, expired)
    if (pending?.needsReply && approval.approved && approval.reply === undefined)
      return yield* new InvalidInput({
        message: `The call "${id}" is a question, and takes a reply: ${pending.reason}`
      })
    const resume = resumeOf?.(tape, lastTurn(entries)!.start)
    if (pending !== undefined && (yield* enqueueAnswer(store, tape, id, approval, resume)).status === "accepted")
      return tape

    // An answer moves from the inbox to the tape, so it is looked for in that order.
    const standing =
      answersIn(yield* store.inbox(tape)).find((each) => each.id === id)?.approval ??
      (yield* readHeld(store, tape))
        .filter((entry) => entry.kind === "approval_answered")
        .find((each) => each.id === id)
    if (standing?.approved === approval.approved && standing.reply === asStored(store, approval).reply) return tape
    const fate =
      standing === undefined
        ? "cancelled"
        : isExpired(standing)
          ? "given up, since no answer came in time"
          : standing.reply !== undefined
            ? "answered"
            : standing.approved
              ? "approved"
              : "denied"
    return yield* new InvalidInput({ message: `The call "${id}" has already been ${fate}. Nothing was changed.` })
  }
  return yield* new NotFound({ message: `No call "${id}" is waiting for approval. Nothing was changed.` })
})

/** The options of `approve` and `deny`: where the pending call is, the `reason` or `reply`, and who answers (`by`). */
export type AnswerOptions = Where & Omit<Approval, "approved">
