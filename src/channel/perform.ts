/** Takes the turn for some queued work, shows it to its channel and its watchers, and says how it ended. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { type ErrorJson, errorJson, StoreError, type TurnError } from "../core/Errors.ts"
import { isBlank } from "../core/Message.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { Backstage, Routed } from "../stage/Backstage.ts"
import { BuildPrompt } from "../stage/BuildPrompt.ts"
import { Turn } from "../stage/Turn.ts"
import type { Entry } from "../tape/Entry.ts"
import type { Store } from "../tape/siblings.ts"
import { readHeld } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { lastTurn } from "../tape/turns.ts"
import type { Inbound } from "./Channel.ts"
import { forkFor, makeFork } from "./forks.ts"
import type { Outlets } from "./outlets.ts"
import { envelopeOf, type ItemOf, keyOf, type Message, Queue, type Work } from "./queue.ts"
import type { Ending } from "./settle.ts"
import type { Watchers } from "./watchers.ts"

/** What the router's parts share. */
export interface Shared {
  readonly store: Store
  readonly backstage: Backstage
  readonly outletsFor: (id: TapeId, work: Work) => Outlets
  readonly watchers: Watchers
}

/** A steer goes through `BuildPrompt`, as any message does. */
const promptOf = Effect.fnUntraced(function* (steer: Message) {
  const { session, state } = yield* Turn
  const built = yield* BuildPrompt.run({ envelope: envelopeOf([steer]), session, state })
  return { key: keyOf(steer), content: built === undefined || isBlank(built) ? steer.content : built }
})

/** Gives the Effect that takes the steers. That also finds a cancel which another process has left, and stops this fiber. */
const steersFor = ({ store }: Shared, id: TapeId, work: Work) =>
  Effect.map(Effect.fiber, (performing) =>
    Effect.flatMap(Queue.read(store, id), ({ line: [first], steers }) =>
      first !== undefined && keyOf(first) === keyOf(work)
        ? Effect.forEach(steers, promptOf)
        : Effect.andThen(
            Effect.sync(() => performing.interruptUnsafe()),
            Effect.never
          )
    )
  )

/** The details of an error that is not understood may hold secrets, and are in the log. */
const sendFailure = ({ send }: Outlets, inbound: Inbound, { kind, message }: ErrorJson) =>
  send(`The turn failed. ${kind === "unknown" ? "The details are in the log." : message}`, {
    status: "failed",
    pending: [],
    inbound
  }).pipe(Effect.catch((error) => Effect.logWarning(error.message)))

const show = Effect.fnUntraced(function* (
  { outletsFor, watchers }: Shared,
  home: TapeId,
  work: Work,
  key: string,
  inbound: Inbound,
  take: (routed: Pick<Routed, "onTape" | "outlet">) => Stream.Stream<StreamEvent, TurnError>
) {
  let entries: (() => ReadonlyArray<Entry>) | undefined
  const outlets = outletsFor(home, work)
  const events = take({
    outlet: outlets.send,
    ...(inbound.session === home.session && { onTape: (read) => (entries = read) })
  })
  const viewer = yield* outlets.viewer(inbound)
  let status: Ending["status"] = "done"
  const exit = yield* Stream.runForEachArray(events, (batch) => {
    const length = entries && (entries().at(-1)?.position ?? -1) + 1
    for (const event of batch) {
      if (event.kind === "final") status = event.status
      watchers.tell(home, { kind: "event", key, event, length })
    }
    return viewer?.show(batch) ?? Effect.void
  }).pipe(Effect.exit)
  if (viewer !== undefined) yield* viewer.end
  if (exit._tag === "Success") return { status } satisfies Ending

  const failure = Cause.squash(exit.cause)
  // The work stays queued, and is taken again.
  if (failure instanceof StoreError && failure.kind === "temporary") return yield* failure
  const error = errorJson(failure)
  yield* Effect.logWarning(`A turn of session "${inbound.session}" failed: ${error.message}`)
  yield* sendFailure(outlets, inbound, error)
  return { status: "failed", error } satisfies Ending
}, Effect.scoped)

const resume = Effect.fnUntraced(function* (shared: Shared, id: TapeId, work: ItemOf<"resume">, sendsAgain: boolean) {
  const turn = lastTurn(yield* readHeld(shared.store, id))
  if (turn?.start.turn !== work.turn) return { status: "cancelled" } satisfies Ending
  if (turn.end?.status === "done" && !sendsAgain) return { status: "done" } satisfies Ending
  const inbound = { namespace: id.namespace, session: id.session, envelope: turn.start.envelope ?? {} }
  const steers = yield* steersFor(shared, id, work)
  return yield* show(shared, id, work, turn.start.key ?? work.id, inbound, (routed) =>
    shared.backstage.resume({ ...id, sendsAgain, steers, ...routed })
  )
})

/** With `sendsAgain`, the work was left by a process that died, perhaps before it had sent the reply. */
export const perform = Effect.fnUntraced(function* (
  shared: Shared,
  id: TapeId,
  [first, ...joined]: readonly [Work, ...Array<Message>],
  sendsAgain: boolean
): Effect.fn.Return<Ending, StoreError> {
  if (first.kind === "resume") return yield* resume(shared, id, first, sendsAgain)
  const { agent, caller, id: key, isForked } = first
  const where = isForked ? forkFor(id, key) : id
  if (isForked) yield* makeFork(shared.store, id, where)
  const envelope = { ...envelopeOf([first, ...joined]), forkOf: isForked ? id.session : undefined }
  const steering = isForked ? {} : { steers: yield* steersFor(shared, id, first) }
  return yield* show(shared, id, first, key, { namespace: id.namespace, session: where.session, envelope }, (routed) =>
    shared.backstage.deliver(envelope, { ...where, agent, caller, key, sendsAgain, ...steering, ...routed })
  )
})
