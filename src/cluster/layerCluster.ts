/** The owner of sessions in a cluster. Each turn goes to its session's runner, which has the local owner take it. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { sessionFor } from "../channel/admit.ts"
import { ConfigurationError, InvalidInput, type TurnError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import { makeLocal } from "../session/local.ts"
import { type InboundJob, type Objection, Sessions, type TakeOptions } from "../session/Sessions.ts"
import { namespaceOr, Turn } from "../stage/Turn.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { plainEnvelope, receiveError, receiveResult, type SentResult } from "./crossing.ts"
import { makeInboxes } from "./inboxes.ts"
import { startRunner } from "./runner.ts"
import { type JobEvent, makeClients, retryingOnMove, type RemoteJob, sendFor, warnOfSilence } from "./Session.ts"

const turnMovedEvent: StreamEvent = {
  kind: "error",
  error: { kind: "temporary", message: "The turn has moved to another runner, and goes on from its tape." },
  retrying: true
}

/** In bytes of JSON. It is escaped once more on the way, and a runner hangs up on a frame of over 100 MiB. */
const MAX_JOB = 48 * 2 ** 20

interface Options {
  /** The node sends turns to the runners, and takes none. */
  readonly isClient: boolean
  readonly objection: Objection | undefined
}

const make = Effect.fnUntraced(function* ({ isClient, objection }: Options) {
  const [local, clients] = [yield* makeLocal, yield* makeClients]
  // It opens after this node's own turns have had their time to finish.
  const released = yield* Effect.acquireRelease(Latch.make(), (latch) => latch.open)
  if (!isClient) yield* startRunner(local, clients, objection)
  const gone = Effect.andThen(released.await, () =>
    Effect.fail(new ConfigurationError({ message: "The cluster's runtime was used after its Layer was released." }))
  )

  /** The job has a key, or is one that can be repeated, so another runner carries it on from the tape. */
  const ask = Effect.fnUntraced(function* (id: TapeId, job: RemoteJob, { emit, include }: TakeOptions = {}) {
    const silence = yield* Effect.forkChild(warnOfSilence(id))
    const send = local.outlet()
    let hasBegun = false
    let ending: Exit.Exit<SentResult | undefined, TurnError> | undefined
    const hear = Effect.fnUntraced(function* (heard: JobEvent) {
      if (heard.kind === "event") yield* emit!([heard.event])
      else if (heard.kind === "send") yield* sendFor(clients, id, send!, heard)
      else if (heard.kind === "done") ending = Exit.succeed(heard.result)
      else if (heard.kind === "failed") ending = Exit.fail(receiveError(heard.error))
      else yield* hasBegun ? (emit?.([turnMovedEvent]) ?? Effect.void) : Fiber.interrupt(silence)
      hasBegun = true
    })
    const request = { id, job, isStreamed: emit !== undefined, include, hasRouter: send !== undefined }
    const asking = Effect.suspend(() => (ending ? Effect.void : Stream.runForEach(clients(id).Run(request), hear)))
    yield* Effect.ensuring(Effect.raceFirst(gone, retryingOnMove(asking)), Fiber.interrupt(silence))
    return yield* ending!
  })

  /** The agent and the session are settled here, since only the session says which runner to ask. */
  const settled = Effect.fnUntraced(function* ({ envelope, agent, caller, key, bounds, namespace: named }: InboundJob) {
    const namespace = yield* namespaceOr(named)
    const resolving = Effect.all([Turn, sessionFor(envelope, { caller })])
    const [turn, session] = yield* local.sessions.beforeTurn(envelope, { agent, caller, key, namespace }, resolving)
    const job = { envelope: plainEnvelope(envelope), agent: turn.agent, caller, bounds, key: key ?? randomUUID() }
    const size = Buffer.byteLength(JSON.stringify(job))
    if (size > MAX_JOB) {
      const message = `The envelope is ${size} bytes long as JSON, and between nodes the limit is ${MAX_JOB}.`
      return yield* new InvalidInput({ message })
    }
    // With a key of our own, a turn that is found over is one whose result did not get here.
    return [
      { namespace, session },
      { ...job, kind: "inbound", sendsAgain: key === undefined }
    ] as const
  })

  /** A turn that starts inside another stays on its runner, where its parent's rights and budget are. */
  const isNested = Effect.map(Effect.serviceOption(Turn), Option.isSome)

  return Sessions.of({
    take: Effect.fnUntraced(function* (job, options) {
      if (yield* isNested) return yield* local.sessions.take(job, options)
      const [id, remote] =
        job.kind === "inbound"
          ? yield* settled(job)
          : [{ namespace: job.namespace, session: job.session }, { kind: job.kind }]
      return receiveResult((yield* ask(id, remote, options))!)
    }),
    compact: (id) =>
      Effect.flatMap(isNested, (nested) =>
        nested ? local.sessions.compact(id) : Effect.asVoid(ask(id, { kind: "compact" }))
      ),
    beforeTurn: local.sessions.beforeTurn,
    background: local.sessions.background,
    attach: (router) => Effect.andThen(local.bind(router.outlets), makeInboxes(clients, local.store, router))
  })
})

export const layerCluster = (options: Options) => Layer.effect(Sessions, make(options))
