/** What a runner does for the sessions that are placed on it. */
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import { EntityId } from "effect/cluster/EntityId"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Objection } from "../channel/Crew.ts"
import { makeWatchers } from "../channel/watchers.ts"
import { makeWorkers } from "../channel/workers.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { AgentRuntime } from "../stage/AgentRuntime.ts"
import type { Backstage, Routed } from "../stage/Backstage.ts"
import type { Store } from "../tape/siblings.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { plainEnvelope, sendError, sendResult } from "./crossing.ts"
import { makeFronts } from "./fronts.ts"
import { type Clients, entityOf, type Errand, type Job, leaveWord, type Progress, Session } from "./Session.ts"

/** How long a running turn has to finish, in milliseconds, when its session moves or its runner stops. */
export const HAND_OVER = 10_000

/** How long work that cannot be done waits for its next try. */
const REST = "30 seconds"

/** A stream of what `produce` tells. It does not wait for the reader, so what piles up crosses as one batch. */
const telling = <A>(produce: (tell: (item: A) => void) => Effect.Effect<unknown, never, Scope.Scope>) =>
  Stream.callback<A>((queue: Queue.Queue<A, Cause.Done>) =>
    Effect.scoped(Effect.suspend(() => produce((item) => void Queue.offerUnsafe(queue, item)))).pipe(
      Effect.matchCauseEffect({
        onSuccess: () => Queue.end(queue),
        onFailure: (cause) => Queue.failCause(queue, cause)
      })
    )
  )

const warning = (backstage: Backstage): Backstage => ({
  ...backstage,
  deliver: (envelope, options) => backstage.deliver(envelope, { ...options, warnsOfChange: true }),
  resume: (options) => backstage.resume({ ...options, warnsOfChange: true })
})

export const startRunner = Effect.fnUntraced(function* (
  own: AgentRuntime["Service"],
  store: Store,
  clients: Clients,
  objection: Objection | undefined
) {
  const sharding = yield* Sharding
  const backstage = warning(own["~backstage"])
  const isHere = (id: TapeId) => {
    const entity = EntityId.make(entityOf(id))
    return sharding.hasShardId(sharding.getShardId(entity, Session.getShardGroup(entity)))
  }
  const [watchers, fronts] = [makeWatchers(), makeFronts(isHere)]
  const workers = yield* makeWorkers(
    { store, backstage, watchers, outletsFor: fronts.outletsFor },
    { objection, placement: { isHere, wake: (id) => leaveWord(clients, id) } }
  )

  const run = (id: TapeId, job: Job, isStreamed: boolean, tell: (progress: Progress) => void) => {
    let result: TurnResult | undefined
    const routed: Routed = {
      onResult: (given) => (result = given),
      outlet: (outbound, { inbound, ...about }) =>
        Effect.sync(() => {
          const envelope = { ...(plainEnvelope(inbound.envelope) as object) }
          tell({
            kind: "outbound",
            sending: [plainEnvelope(outbound), { ...about, inbound: { ...inbound, envelope } }]
          })
        })
    }
    const events =
      job.kind === "inbound"
        ? backstage.deliver(job.envelope, { ...job, ...id, ...routed, isRecorded: true })
        : job.kind === "resume"
          ? backstage.resume({ ...id, ...routed })
          : Stream.fromEffectDrain(own.compact(id))
    tell({ kind: "begun" })
    return Stream.runForEachArray(events, (batch) =>
      Effect.sync(() => isStreamed && batch.forEach((event) => tell({ kind: "event", event })))
    ).pipe(
      Effect.matchEffect({
        onSuccess: () => Effect.sync(() => tell({ kind: "done", result: result && sendResult(result) })),
        // The caller is to ask again, wherever the session is by now.
        onFailure: (error) =>
          error._tag === "StoreError" && error.reason === "lease-lost"
            ? Effect.interrupt
            : Effect.sync(() => tell({ kind: "failed", error: sendError(error) }))
      })
    )
  }

  /** When the runner stops, its sessions' turns share one deadline. */
  let stoppedAt: number | undefined
  const handOver = Effect.fnUntraced(function* (id: TapeId) {
    const now = yield* Clock.currentTimeMillis
    yield* Effect.timeoutOption(workers.idle(id), Math.max(0, (stoppedAt ?? now) + HAND_OVER - now))
    yield* workers.dismiss(id)
  })

  const handlers = Effect.gen(function* () {
    let working: TapeId | undefined
    yield* Effect.addFinalizer(() => (working === undefined ? Effect.void : handOver(working)))
    const work = Effect.fnUntraced(function* (id: TapeId) {
      working = id
      while (!(yield* workers.finish(id))) yield* Effect.sleep(REST)
    })
    let relieved = Latch.makeUnsafe()
    return Session.of({
      // Each Wake relieves the one before. If all stayed until the inbox was empty, a busy session's mailbox would fill.
      Wake: ({ payload: { id } }) =>
        Effect.suspend(() => {
          relieved.openUnsafe()
          relieved = Latch.makeUnsafe()
          return Effect.raceFirst(relieved.await, work(id))
        }),
      Attend: ({ payload: { id, front, channels } }) =>
        telling<Errand>((ask) => {
          ask({ kind: "begun" })
          return Effect.andThen(fronts.attend(id, { id: front, channels, ask }), work(id))
        }),
      Delivered: ({ payload: { ticket, delivery } }) => fronts.delivered(ticket, delivery),
      Watch: ({ payload: { id } }) =>
        Stream.unwrap(
          Effect.map(watchers.watch(id), (activity) =>
            Stream.concat(Stream.succeed({ kind: "begun" } as const), activity)
          )
        ),
      Stop: ({ payload: { id, keys } }) => workers.stop(id, keys),
      Run: ({ payload: { id, job, isStreamed } }) => telling<Progress>((tell) => run(id, job, isStreamed, tell))
    })
  })

  // The tape's lease keeps turns in order, so requests need not wait for each other.
  yield* sharding.registerEntity(Session, handlers, { concurrency: "unbounded", disableFatalDefects: true })
  yield* Effect.addFinalizer(() => Effect.map(Clock.currentTimeMillis, (now) => (stoppedAt = now)))
})
