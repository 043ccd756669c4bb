/** The runtime as every node has it: each turn goes to its session's runner. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import type * as Latch from "effect/Latch"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { randomUUID } from "node:crypto"
import { sessionFor } from "../channel/admit.ts"
import type { Placed } from "../channel/Crew.ts"
import type { Envelope } from "../core/Envelope.ts"
import { ConfigurationError, InvalidInput, type TurnError } from "../core/Errors.ts"
import type { StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import { streamed } from "../runtime/streamed.ts"
import { AgentRuntime, type InboundOptions, type ResumeOptions } from "../stage/AgentRuntime.ts"
import type { Outlet } from "../stage/Backstage.ts"
import type { Emit } from "../stage/emitting.ts"
import { namespaceOr, Turn } from "../stage/Turn.ts"
import { tapeKey } from "../tape/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { makeCrew } from "./crew.ts"
import { plainEnvelope, receiveError, receiveResult, type SentResult } from "./crossing.ts"
import { type Clients, type Job, persistently, type Progress, warnOfSilence } from "./Session.ts"

const moved: StreamEvent = {
  kind: "error",
  error: { kind: "temporary", message: "The turn has moved to another runner, and goes on from its tape." },
  retrying: true
}

/** In bytes of JSON. It is escaped once more on the way, and a runner hangs up on a frame of over 100 MiB. */
const MAX_JOB = 48 * 2 ** 20

/** How many turns whose sending failed are remembered, so that a retry by key sends again. */
const UNSENT = 1_000

/** `released` opens when the node can no longer wait for a runner. */
export const makeRemote = (
  own: AgentRuntime["Service"],
  clients: Clients,
  released: Latch.Latch
): AgentRuntime["Service"] => {
  const backstage = own["~backstage"]
  let outlet: Outlet | undefined
  const gone = Effect.andThen(released.await, () =>
    Effect.fail(new ConfigurationError({ message: "The cluster's runtime was used after its Layer was released." }))
  )

  /** A runner does not hear that a channel of this node has failed. */
  const unsent = new Set<string>()
  const noteUnsent = (id: TapeId, job: Job) => {
    if (job.kind !== "inbound" || unsent.add(tapeKey(id) + job.key).size <= UNSENT) return
    unsent.delete(unsent.values().next().value!)
  }

  /** The job has a key, or is one that can be repeated, so another runner carries it on from the tape. */
  const ask = Effect.fnUntraced(function* (id: TapeId, job: Job, emit?: Emit<StreamEvent>) {
    const silence = yield* Effect.forkChild(warnOfSilence(id))
    let hasBegun = false
    let ending: Exit.Exit<SentResult | undefined, TurnError> | undefined
    const hear = (progress: Progress): Effect.Effect<unknown> => {
      switch (progress.kind) {
        case "begun":
          if (hasBegun) return emit?.([moved]) ?? Effect.void
          hasBegun = true
          return Fiber.interrupt(silence)
        case "event":
          return emit!([progress.event])
        case "outbound":
          if (ending !== undefined || outlet === undefined) return Effect.void
          return Effect.catch(outlet(...progress.sending), (error) =>
            Effect.sync(() => (noteUnsent(id, job), (ending = Exit.fail(error))))
          )
        default:
          ending ??= progress.kind === "done" ? Exit.succeed(progress.result) : Exit.fail(receiveError(progress.error))
          return Effect.void
      }
    }
    const asking = Effect.suspend(() =>
      ending ? Effect.void : Stream.runForEach(clients(id).Run({ id, job, isStreamed: emit !== undefined }), hear)
    )
    yield* Effect.ensuring(Effect.raceFirst(gone, persistently(asking)), Fiber.interrupt(silence))
    return yield* ending!
  })

  const take = (id: TapeId, job: Job, emit?: Emit<StreamEvent>) =>
    Effect.map(ask(id, job, emit), (result) => receiveResult(result!))

  const inbound = Effect.fnUntraced(function* (
    envelope: Envelope,
    options: InboundOptions = {},
    emit?: Emit<StreamEvent>
  ) {
    const { agent, caller, key } = options
    const namespace = yield* namespaceOr(options.namespace)
    const resolving = Effect.all([Turn, sessionFor(envelope, { caller })])
    const [turn, session] = yield* backstage.beforeTurn(envelope, { agent, caller, key, namespace }, resolving)
    const job = { envelope: plainEnvelope(envelope), agent: turn.agent, caller, key: key ?? randomUUID() }
    const size = Buffer.byteLength(JSON.stringify(job))
    if (size > MAX_JOB) {
      const message = `The envelope is ${size} bytes long as JSON, and between nodes the limit is ${MAX_JOB}.`
      return yield* new InvalidInput({ message })
    }
    const id = { namespace, session }
    // With a key of our own, a turn that is found over is one whose result did not get here.
    const sendsAgain = key === undefined || unsent.delete(tapeKey(id) + key)
    return yield* take(id, { ...job, kind: "inbound", sendsAgain }, emit)
  })

  const tapeOf = ({ namespace, session }: ResumeOptions) =>
    Effect.map(namespaceOr(namespace), (named) => ({ namespace: named, session }))
  const resume = (where: ResumeOptions, emit?: Emit<StreamEvent>) =>
    Effect.flatMap(tapeOf(where), (id) => take(id, { kind: "resume" }, emit))

  /** A turn that starts inside another stays on its runner, where its parent's rights and budget are. */
  const isNested = Effect.map(Effect.serviceOption(Turn), Option.isSome)
  const either = <A>(here: () => A, there: () => A) => Effect.map(isNested, (nested) => (nested ? here() : there()))

  const placed: Placed = {
    ...backstage,
    bind: (given) =>
      Effect.andThen(
        backstage.bind(given),
        Effect.acquireRelease(
          Effect.sync(() => void (outlet = given)),
          () => Effect.sync(() => (outlet = undefined))
        )
      ),
    crew: (hire) => makeCrew(clients, hire)
  }

  return AgentRuntime.of({
    ...own,
    "~backstage": placed,
    processInbound: (envelope, options) =>
      Effect.flatten(
        either(
          () => own.processInbound(envelope, options),
          () => inbound(envelope, options)
        )
      ),
    stream: (envelope, options) =>
      Stream.unwrap(
        either(
          () => own.stream(envelope, options),
          () => relayed((emit) => inbound(envelope, options, emit))
        )
      ),
    resume: (where) =>
      Effect.flatten(
        either(
          () => own.resume(where),
          () => resume(where)
        )
      ),
    resumeStream: (where) =>
      Stream.unwrap(
        either(
          () => own.resumeStream(where),
          () => relayed((emit) => resume(where, emit))
        )
      ),
    compact: (where) =>
      Effect.flatten(
        either(
          () => own.compact(where),
          () => Effect.flatMap(tapeOf(where), (id) => Effect.asVoid(ask(id, { kind: "compact" })))
        )
      )
  })
}

/** The events that end a stream are made again here. Only the runner knows a failed turn's session and usage. */
const relayed = (take: (emit: Emit<StreamEvent>) => Effect.Effect<TurnResult, TurnError>) =>
  Stream.suspend(() => {
    let theirs: Extract<StreamEvent, { kind: "final" }> | undefined
    const relay = (emit: Emit<StreamEvent>, event: StreamEvent) => {
      if (event.kind === "final") theirs = event
      return event.kind === "final" || (event.kind === "error" && !event.retrying) ? Effect.void : emit([event])
    }
    return streamed(({ emit }) =>
      take((events) => Effect.forEach(events, (event) => relay(emit!, event), { discard: true }))
    ).pipe(Stream.map((event) => (event.kind === "final" ? { ...theirs, ...event } : event)))
  })
