/** What a runner does for the sessions that are placed on it. */
import type * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import { EntityId } from "effect/cluster/EntityId"
import * as MessageRetention from "effect/cluster/MessageRetention"
import { Sharding } from "effect/cluster/Sharding"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { TurnError } from "../core/Errors.ts"
import type { LocalSessions } from "../session/local.ts"
import type { Objection, TakeOptions } from "../session/Sessions.ts"
import { defaultTryLimits } from "../session/tries.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { sendError, sendResult, type SentResult } from "./crossing.ts"
import { makeRouters } from "./routers.ts"
import {
  type ChannelRequest,
  type Clients,
  entityOf,
  type JobEvent,
  type RemoteJob,
  Session,
  wakeRunner
} from "./Session.ts"

/** How long a running turn has to finish, in milliseconds, when its session moves or its runner stops. */
export const HAND_OVER = 10_000

/** How long work that cannot be done waits for its next try. */
const REST = "30 seconds"

/** A stream of what `produce` tells. It does not wait for the reader, so what piles up crosses as one batch. */
const streamFrom = <A>(produce: (tell: (item: A) => void) => Effect.Effect<unknown, never, Scope.Scope>) =>
  Stream.callback<A>((queue: Queue.Queue<A, Cause.Done>) =>
    Effect.scoped(Effect.suspend(() => produce((item) => void Queue.offerUnsafe(queue, item)))).pipe(
      Effect.matchCauseEffect({
        onSuccess: () => Queue.end(queue),
        onFailure: (cause) => Queue.failCause(queue, cause)
      })
    )
  )

/** A persisted message says only that a session has work, so it is of no use once that is done. */
const retention = MessageRetention.make({ entity: Session, retention: "1 minute" })

export const startRunner = Effect.fnUntraced(function* (
  { sessions, store, serveInboxes }: LocalSessions,
  clients: Clients,
  objection: Objection | undefined
) {
  yield* Layer.build(retention)
  const sharding = yield* Sharding
  const isHere = (id: TapeId) => {
    const entity = EntityId.make(entityOf(id))
    return sharding.hasShardId(sharding.getShardId(entity, Session.getShardGroup(entity)))
  }
  const routers = makeRouters(store, isHere)
  const placement = { isHere, wake: (id: TapeId) => wakeRunner(clients, id) }
  const workers = yield* serveInboxes({
    outletsFor: routers.outletsFor,
    objection,
    limits: defaultTryLimits,
    placement
  })

  const run = (
    {
      id,
      job,
      isStreamed,
      include,
      hasRouter
    }: { id: TapeId; job: RemoteJob; isStreamed: boolean; hasRouter: boolean } & Pick<TakeOptions, "include">,
    tell: (event: JobEvent) => void
  ) => {
    const options: TakeOptions = {
      services: "restored",
      warnsOfChange: true,
      include,
      sendsAgain: job.kind === "inbound" && job.sendsAgain,
      outlet: () => (hasRouter ? routers.sendVia(tell) : undefined),
      emit: isStreamed
        ? (events) => Effect.sync(() => events.forEach((event) => tell({ kind: "event", event })))
        : undefined
    }
    const working: Effect.Effect<SentResult | undefined, TurnError> =
      job.kind === "compact"
        ? Effect.as(sessions.compact(id), undefined)
        : Effect.map(
            sessions.take(
              job.kind === "inbound" ? { ...job, ...id, mayBeChild: true } : { kind: "resume", ...id },
              options
            ),
            sendResult
          )
    tell({ kind: "begun" })
    return Effect.matchEffect(working, {
      onSuccess: (result) => Effect.sync(() => tell({ kind: "done", result })),
      // The caller is to ask again, wherever the session is by now.
      onFailure: (error) =>
        error._tag === "StoreError" && error.reason === "lease-lost"
          ? Effect.interrupt
          : Effect.sync(() => tell({ kind: "failed", error: sendError(error) }))
    })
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
      Attend: ({ payload: { id, router, channels } }) =>
        streamFrom<ChannelRequest>((ask) => {
          ask({ kind: "begun" })
          return Effect.andThen(routers.attend(id, { id: router, channels, ask }), work(id))
        }),
      Delivered: ({ payload: { ticket, outcome } }) => routers.delivered(ticket, outcome),
      Watch: ({ payload: { id, include, catchUp } }) =>
        Stream.unwrap(
          Effect.map(workers.watch(id, include, catchUp), (activity) =>
            Stream.concat(Stream.succeed({ kind: "begun" } as const), activity)
          )
        ),
      Stop: ({ payload: { id, which } }) => workers.stop(id, which),
      Run: ({ payload }) => streamFrom<JobEvent>((tell) => run(payload, tell))
    })
  })

  // The tape's lease keeps turns in order, so requests need not wait for each other.
  yield* sharding.registerEntity(Session, handlers, { concurrency: "unbounded", disableFatalDefects: true })
  yield* Effect.addFinalizer(() => Effect.map(Clock.currentTimeMillis, (now) => (stoppedAt = now)))
})
