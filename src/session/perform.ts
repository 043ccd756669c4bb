/** Takes the turn for some queued work, shows it to its channel and its watchers, and says how it ended. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Scope from "effect/Scope"
import { SteerPrompt } from "../agent/steering.ts"
import { keptCallDue, nextArrival } from "../agent/waiting/arrivals.ts"
import { type ErrorJson, errorJson, StoreError, type TurnError } from "../core/Errors.ts"
import { isBlank } from "../core/Message.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { Emit } from "../stage/emitting.ts"
import { BuildPrompt } from "../stage/prompt.ts"
import { Turn } from "../stage/Turn.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { approvalsOf, asksIn, lastTurn, lateCallIn } from "../tape/turns.ts"
import { withEnding } from "./ending.ts"
import { makeFork, tapeFor } from "./forks.ts"
import { type RunningTurn, stopTurns } from "./holds.ts"
import {
  type Burst,
  enqueue,
  envelopeOf,
  Inbox,
  isForked,
  type ItemOf,
  keyOf,
  type Message,
  whole,
  type Work
} from "./Inbox.ts"
import { ReplySoFar } from "./ReplySoFar.ts"
import type { AttachedRouter, Inbound, Job, Outlets, TakeOptions } from "./Sessions.ts"
import type { Ending } from "./settle.ts"
import { holdsTimers, shelve } from "./timers.ts"
import type { Watchers } from "./watchers.ts"
import { claim } from "./withdrawals.ts"

/** What the turn of some queued work needs. */
export interface Performance {
  readonly store: Store
  /** The session whose inbox has the work. */
  readonly home: TapeId
  readonly turn: RunningTurn
  readonly take: (job: Job, options: TakeOptions) => Effect.Effect<TurnResult, TurnError>
  readonly outlets: Outlets
  readonly watchers: Watchers
  readonly saw: AttachedRouter["saw"] | undefined
  /** When the work is to be tried again after this failure, if it is. */
  readonly nextTry: (failure: unknown) => number | undefined
}

/** How a try at some work ended. With a `due` time the work is not over, and stays queued. */
export interface Outcome extends Ending {
  readonly due?: number | undefined
}

/** A steer goes through `BuildPrompt`, as any message does. */
const promptOf = Effect.fnUntraced(function* (steer: Message) {
  const { session, state } = yield* Turn
  const prompt: SteerPrompt = { original: steer.content }
  const building = BuildPrompt.run({ envelope: envelopeOf([steer]), session, state })
  const built = yield* Effect.provideService(building, SteerPrompt, prompt)
  if (built === undefined || isBlank(built)) return { key: keyOf(steer), content: steer.content }
  return { key: keyOf(steer), content: built, replacedBy: prompt.replacedPrompt?.by }
})

/** A steer can be withdrawn until its prompt is built. */
const takeSteer = Effect.fnUntraced(function* (store: Store, home: TapeId, steer: Message) {
  const prompt = yield* promptOf(steer)
  return (yield* claim(store, home, steer)) ? [prompt] : []
})

/** Takes the steers. It also finds a cancel that another process has stored, and then stops the turn. */
const steersFor = ({ store, home, turn }: Performance, work: Work) =>
  Effect.flatMap(Inbox.read(store, home), ({ line: [first], steers }) =>
    first !== undefined && keyOf(first) === keyOf(work)
      ? Effect.map(
          Effect.forEach(steers, (steer) => takeSteer(store, home, steer)),
          Arr.flatten
        )
      : Effect.andThen(stopTurns([turn]), Effect.never)
  )

/** The details of an error that is not understood may hold secrets, and are in the log. */
export const sendFailure = ({ send }: Outlets, inbound: Inbound, { kind, message }: ErrorJson) =>
  send(`The turn failed. ${kind === "unknown" ? "The details are in the log." : message}`, {
    status: "failed",
    pending: [],
    inbound
  }).pipe(Effect.catch((error) => Effect.logWarning(error.message)))

interface Shown {
  readonly work: Work
  readonly key: string
  readonly inbound: Inbound
  /** A child in the background answers to its parent. Its channel hears only of what it waits for. */
  readonly isChild?: boolean
}

const show = Effect.fnUntraced(function* (
  performance: Performance,
  { work, key, inbound, isChild }: Shown,
  job: Job,
  sendsAgain: boolean
): Effect.fn.Return<Outcome, StoreError, Scope.Scope> {
  const { home, nextTry, outlets, saw, take, turn, watchers } = performance
  const viewer = isChild ? undefined : yield* outlets.viewer(inbound)
  // A watcher reads from the store the entries that came before an event. If this fails, so will the next commit.
  const sync = Effect.suspend(() => (turn.tape && !isForked(work) ? Effect.ignore(turn.tape.sync) : Effect.void))
  const tapeLength = () => (turn.tape?.entries.at(-1)?.position ?? -1) + 1
  const reply = new ReplySoFar(yield* Clock.Clock)
  const soFar = () => reply.events.map((event) => ({ kind: "event", key, event, length: reply.length }) as const)
  if (!isForked(work)) yield* watchers.offer(home, { sync, soFar })
  const tell: Emit<StreamEvent | ExtraEvent> = Effect.fnUntraced(function* (events) {
    const [first] = events
    if (first.kind === "error") saw?.({ status: "failed", error: first.error })
    if (watchers.isWatched(home) && !(isChild && isForked(work))) {
      yield* sync
      const length = isForked(work) ? undefined : tapeLength()
      for (const event of events) watchers.tell(home, { kind: "event", key, event, length })
    }
    const length = tapeLength()
    for (const event of events) reply.add(event, length)
    if (viewer === undefined) return
    const usual = events.filter((event) => event.kind !== "progress" && event.kind !== "child")
    if (Arr.isArrayNonEmpty(usual)) yield* viewer.show(usual)
  })
  const include = watchers.included(home)
  const options: TakeOptions = {
    services: "restored",
    item: keyOf(work),
    isQueued: Effect.suspend(() =>
      Effect.map(Inbox.read(performance.store, home), ({ keys }) => keys.has(keyOf(work)))
    ),
    sendsAgain,
    ...(include.length > 0 && { include }),
    outlet: () => outlets.send,
    ...(!isForked(work) && { steers: steersFor(performance, work) })
  }
  let due: number | undefined
  const goesOn = (failure: TurnError) => (due = nextTry(failure)) !== undefined
  const exit = yield* Effect.exit(withEnding(tell, (emit) => take(job, { ...options, emit }), goesOn))
  if (viewer !== undefined) yield* viewer.end
  if (Exit.isSuccess(exit)) return { status: exit.value.status }

  const failure = Cause.squash(exit.cause)
  // The work stays queued, and is taken again. Nobody would send the end of a wait again, so that outlasts a failed write.
  const endsWait = work.kind === "resume" && work.turn === undefined
  if (failure instanceof StoreError && (failure.kind === "temporary" || (endsWait && failure.reason === "io")))
    return yield* failure
  const error = errorJson(failure)
  const sequel = due === undefined ? "" : ", and will be tried again"
  yield* Effect.logWarning(`A turn of session "${inbound.session}" failed${sequel}: ${error.message}`)
  if (due === undefined && !isChild) yield* sendFailure(outlets, inbound, error)
  return { status: "failed", error, due }
}, Effect.scoped)

const resume = Effect.fnUntraced(function* (performance: Performance, work: ItemOf<"resume">) {
  const { store, home } = performance
  const turn = lastTurn(yield* readHeld(store, home))
  if (turn === undefined) return { status: "cancelled" } satisfies Ending
  const job = { kind: "resume", ...home, key: work.id } as const
  const isOwn = turn.start.key === work.id && turn.entries.some(lateCallIn)
  const late = isOwn ? turn.start : yield* keptCallDue(store, home, turn.entries, work.id)
  if (late !== undefined) {
    const inbound = { ...home, envelope: late.envelope ?? {} }
    const outcome = yield* show(performance, { work, key: work.id, inbound }, job, true)
    // This resume may have been queued for another call, which is then owed one.
    const next = yield* nextArrival(store, home, lastTurn(yield* readHeld(store, home))?.entries ?? [])
    if (next !== undefined) yield* enqueue(store, home, { ...work, id: `next-${next}`, turn: undefined })
    return outcome
  }
  // One attempt acts on all the answers that have come. Only the work that began it owes its reply.
  const attempt = turn.entries.findLast((entry) => entry.kind === "turn_resumed")
  const sendsAgain = attempt !== undefined && (attempt.inboxKey ?? keyOf(work)) === keyOf(work)
  const isAwaited =
    approvalsOf(turn.entries).length > 0 && (work.turn === undefined || turn.entries.flatMap(asksIn).includes(work.id))
  if (turn.start.turn !== work.turn && !isAwaited && attempt?.inboxKey !== keyOf(work))
    return { status: "cancelled" } satisfies Ending
  if (turn.end?.status === "done" && !sendsAgain) return { status: "done" } satisfies Ending
  const inbound = { ...home, envelope: turn.start.envelope ?? {} }
  return yield* show(
    performance,
    { work, key: turn.start.key ?? work.id, inbound, isChild: turn.start.parent?.background !== undefined },
    job,
    sendsAgain
  )
})

/** Work stays queued until its reply is sent. So if its turn is found over, a process died before it could say so. */
export const perform = Effect.fnUntraced(function* (
  performance: Performance,
  [work, ...joined]: Burst
): Effect.fn.Return<Outcome, StoreError> {
  if (work.kind === "resume") return yield* resume(performance, work)
  const { store, home } = performance
  const { agent, caller, id: key, parent, bounds, isAutomatic } = work
  const [where, isChild] = [tapeFor(home, work), parent !== undefined]
  const isAside = work.isForked && !isChild
  if (isAside) yield* makeFork(store, home, where)
  const messages = yield* Effect.forEach([work, ...joined], (message) => whole(store, home, message))
  // It would cancel another turn's answer that waits for approval, so it becomes a timer, which waits for that.
  if (isAutomatic && (yield* holdsTimers(store, home)) && lastTurn(yield* readHeld(store, home))?.start.key !== key) {
    const message = { ...messages[0]!, id: `${key}.later` }
    yield* shelve(store, home, work.at, { name: message.id, message })
    return { status: "waiting" }
  }
  const envelope = { ...envelopeOf(messages), forkOf: isAside ? home.session : undefined }
  const job = {
    kind: "inbound",
    envelope,
    ...where,
    agent,
    caller,
    key,
    parent,
    bounds,
    isAutomatic,
    mayBeChild: isChild
  } as const
  return yield* show(performance, { work, key, inbound: { ...where, envelope }, isChild }, job, true)
})
