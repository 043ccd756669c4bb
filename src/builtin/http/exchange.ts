/** Gives the router some work, and follows that work alone to its outcome. All of it is read from the tape. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Approval } from "../../agent/index.ts"
import { type Accepted, Router, type SubmitOptions } from "../../channel/index.ts"
import { callsOf, type Content, type StoreError } from "../../core/index.ts"
import { type Entry, readTape, type TapeId, type TapeStore } from "../../tape/index.ts"
import { Visitor } from "./authentication.ts"
import { type Refused, TurnFailed } from "./errors.ts"
import { follow, lengthOf, type Told, turnBefore, watch } from "./follow.ts"
import { Narrator, rewoundFrom } from "./Narrator.ts"
import type { EventOf, Outcome } from "./SessionEvent.ts"

/** An event of the work's turn. The last is the outcome, unless the router closes first. */
export type Step = Told["data"] | { readonly kind: "outcome"; readonly outcome: Outcome }

export type Steps = Stream.Stream<Step, StoreError, TapeStore>

const ended = ({ kind: _, key: __, ...answer }: EventOf<"final"> | EventOf<"handled">): Step => ({
  kind: "outcome",
  outcome: { text: "", pending: [], ...answer }
})

/** A turn that failed may be tried again, so only `handled` says that it has failed for good. */
const isAnswer = (event: Told["data"]): event is EventOf<"final"> => event.kind === "final" && event.status !== "failed"

/** It ends when the last of the keys is handled. What lies before `news` counts, and is not told again. */
const stepsOf = (
  told: Stream.Stream<Told, StoreError, TapeStore>,
  keys: ReadonlyArray<string>,
  news: number,
  isOurs: boolean
): Steps => {
  const left = new Set(keys)
  let isSteer = false
  let final: EventOf<"final"> | undefined
  const take = ({ data, position = news }: Told): Step | undefined => {
    if (data.kind === "handled") {
      // A steer has no entry of this kind, and shares the fate of its turn.
      if (!(left.delete(data.key) && left.size === 0) && !isSteer) return undefined
      return ended(final?.status === data.status && data.status !== "failed" ? final : data)
    }
    if (data.kind === "final") final = data
    if (isAnswer(data) && isSteer) return ended(data)
    if (data.kind === "message" && data.source !== "fork" && left.has(data.key ?? "")) isOurs = isSteer = true
    if (data.kind === "started") isOurs ||= left.has(data.key ?? "")
    return isOurs && position >= news ? data : undefined
  }
  return told.pipe(
    Stream.map(take),
    Stream.filter((step) => step !== undefined),
    Stream.takeUntil(({ kind }) => kind === "outcome")
  )
}

/** A fork has its answer long before its session is free to record that. A failure comes from there. */
const onFork = Effect.fnUntraced(function* ({ namespace, session }: TapeId, fork: string, key: string, home: Steps) {
  const stirs = Stream.filter(yield* watch({ namespace, session }), (activity) => activity.key === key)
  const answered = follow(
    { namespace, session: fork },
    { position: 0 },
    Stream.map(stirs, () => {})
  ).pipe(
    Stream.flatMap(({ data }) => (isAnswer(data) && data.key === key ? Stream.succeed(ended(data)) : Stream.empty))
  )
  const failed = Stream.filter(
    home,
    (step) => step.kind === "outcome" && !["done", "waiting"].includes(step.outcome.status)
  )
  return Stream.take(Stream.merge(answered, failed), 1)
})

export const submit = Effect.fnUntraced(function* (
  session: string,
  content: Content,
  options: SubmitOptions,
  fields: object = {}
) {
  const [{ agent, caller, doing }, router] = [yield* Visitor, yield* Router]
  const envelope = { ...fields, channel: "http", chatId: session, content }
  return yield* doing(session, { kind: "send" }, (id) => router.submit(envelope, { ...options, agent, caller, ...id }))
})

export const answer = Effect.fnUntraced(function* (id: string, approval: Approval, session: string | undefined) {
  const { answering, caller } = yield* Visitor
  const where = yield* answering(id, approval, session)
  return yield* (yield* Router).answer(id, { ...approval, by: caller ?? "http" }, where)
})

/** `submitting` must send to that session. */
export const followMessage = Effect.fnUntraced(function* <E, R>(
  session: string,
  submitting: Effect.Effect<Accepted, E, R>
) {
  const { reading, shown, staying } = yield* Visitor
  const id = yield* reading(session)
  yield* staying
  const activity = yield* watch(id)
  const length = yield* lengthOf(id)
  const accepted = yield* submitting
  const { action, fork, key } = accepted
  const position = action === "duplicate" ? 0 : length
  const steps = stepsOf(follow(id, { position }, activity, shown), [key], position, false)
  return { accepted, steps: fork === undefined ? steps : yield* onFork(id, fork, key, steps) }
})

/** `answering` must answer those calls of that session. It may have been done before, earlier in their turn. */
export const followAnswers = Effect.fnUntraced(function* <E, R>(
  session: string,
  calls: ReadonlyArray<string>,
  answering: Effect.Effect<unknown, E, R>
) {
  const { reading, shown } = yield* Visitor
  const id = yield* reading(session)
  const activity = yield* watch(id)
  const length = yield* lengthOf(id)
  const position = yield* turnBefore(id, length)
  yield* answering
  return stepsOf(follow(id, { position }, activity, shown), calls, length, true)
})

/**
 * The session's events from `position`, until some work is handled at `news` or later. A turn that waits is followed on
 * if the session has more to do, since that may be what it waits for.
 */
const untilRest = Effect.fnUntraced(function* (
  id: TapeId,
  told: Stream.Stream<Told, StoreError, TapeStore>,
  news: number
) {
  const router = yield* Router
  const hasMore = Effect.fnUntraced(function* (from: number) {
    return (
      (yield* router.snapshot(id)).isRunning || (yield* readTape(id, { from })).some(({ kind }) => kind === "handled")
    )
  })
  let final: EventOf<"final"> | undefined
  const take = Effect.fnUntraced(function* ({
    data,
    position = -1
  }: Told): Effect.fn.Return<Step, StoreError, TapeStore> {
    if (data.kind === "final") final = data
    if (data.kind !== "handled" || position < news) return data
    if (data.status === "waiting" && (yield* hasMore(position + 1))) return data
    return ended(final?.status === data.status && data.status !== "failed" ? final : data)
  })
  return Stream.takeUntil(Stream.mapEffect(told, take), ({ kind }) => kind === "outcome")
})

/** Follows what `waking` has a waiting turn of that session do. */
export const followWork = Effect.fnUntraced(function* <E, R>(session: string, waking: Effect.Effect<unknown, E, R>) {
  const { reading, shown } = yield* Visitor
  const id = yield* reading(session)
  const activity = yield* watch(id)
  const position = yield* lengthOf(id)
  yield* waking
  return yield* untilRest(id, follow(id, { position }, activity, shown), position)
})

const makesCall = (entry: Entry, callId: string) =>
  entry.kind === "call_kept"
    ? entry.call.id === callId
    : entry.kind === "message" &&
      entry.message.role === "assistant" &&
      callsOf(entry.message).some(({ id }) => id === callId)

/**
 * The session's last turn from its start, whether or not it is over, and the next if that is about to start. With
 * `afterCall`, it is what follows that call, or nothing if the turn has no such call.
 */
export const followLast = Effect.fnUntraced(function* (session: string, afterCall?: string) {
  const { reading, shown, staying } = yield* Visitor
  const id = yield* reading(session)
  yield* staying
  const activity = yield* watch(id)
  const length = yield* lengthOf(id)
  const { isRunning } = yield* (yield* Router).snapshot(id)
  // Somebody else may have begun the session meanwhile.
  yield* reading(session)
  const start = yield* turnBefore(id, length)
  const entries = yield* readTape(id, { from: start })
  const rewind = entries.findLast((entry) => rewoundFrom(entry) !== undefined)
  const call = afterCall === undefined ? undefined : entries.find((entry) => makesCall(entry, afterCall))
  if (afterCall !== undefined && (!call || rewind)) return undefined
  const position = ((call ?? rewind)?.position ?? start - 1) + 1
  if (isRunning) return yield* untilRest(id, follow(id, { position }, activity, shown), length)
  const narrator = new Narrator(shown)
  const events = entries.flatMap((entry) => narrator.tell(entry).filter(() => entry.position >= position))
  const last = events.findLast(({ kind }) => kind === "started" || kind === "final")
  if (last === undefined) return undefined
  const stopped = { kind: "handled", key: "", status: "cancelled" } as const
  const steps: Steps = Stream.fromIterable<Step>([...events, ended(last.kind === "final" ? last : stopped)])
  return steps
})

/** The outcome, if it can be read in time. The work is stored by now, so an error would only have it sent twice. */
export const outcomeOf = <R>(steps: Stream.Stream<Step, StoreError | Refused, R>, seconds: number) =>
  Stream.runLast(steps).pipe(
    Effect.map((last): { readonly outcome?: Outcome } =>
      last._tag === "Some" && last.value.kind === "outcome" ? { outcome: last.value.outcome } : {}
    ),
    Effect.catchTag("Refused", () => Effect.succeed({})),
    Effect.catch(({ message }) => Effect.as(Effect.logWarning(`An outcome cannot be read: ${message}`), {})),
    Effect.timeoutOrElse({ duration: seconds * 1000, orElse: () => Effect.succeed({}) }),
    Effect.tap(({ outcome }: { readonly outcome?: Outcome }) =>
      Visitor.use(({ isNamed }) =>
        outcome?.error && isNamed(outcome.error) ? Effect.fail(new TurnFailed({ error: outcome.error })) : Effect.void
      )
    )
  )
