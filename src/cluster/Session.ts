/** A session as an entity: what nodes ask of the runner that has it. */
import * as Cause from "effect/Cause"
import * as ClusterSchema from "effect/cluster/ClusterSchema"
import * as Entity from "effect/cluster/Entity"
import * as Effect from "effect/Effect"
import * as Rpc from "effect/rpc/Rpc"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { hash } from "node:crypto"
import type { Envelope } from "../core/Envelope.ts"
import { describe, StoreError } from "../core/Errors.ts"
import type { Bounds } from "../core/Spent.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { Activity, Delivery, Inbound, Outlets, Stopping } from "../session/Sessions.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { sendError, type SentError, type SentResult } from "./crossing.ts"

const include = Schema.optional(Schema.Array(Schema.Literals(["progress", "child"])))

/** What a program asks of a session. */
export type RemoteJob =
  | {
      readonly kind: "inbound"
      readonly envelope: Envelope
      readonly agent: string
      readonly caller: Schema.Json | undefined
      readonly key: string
      readonly bounds: Bounds | undefined
      readonly sendsAgain: boolean
    }
  | { readonly kind: "resume" | "compact" }

/** Each stream opens with this. It comes again when the request has moved to another runner. */
type Begun = { readonly kind: "begun" }

/** An outbound for a router's channels. The node answers with `Delivered`, under the same ticket. */
export interface SendRequest {
  readonly kind: "send"
  readonly ticket: string
  readonly outbound: Envelope
  readonly delivery: Delivery
}

/** How a job goes. */
export type JobEvent =
  | Begun
  | { readonly kind: "event"; readonly event: StreamEvent }
  | SendRequest
  | { readonly kind: "done"; readonly result?: SentResult | undefined }
  | { readonly kind: "failed"; readonly error: SentError }

/** What a runner asks of a router's channels. */
export type ChannelRequest =
  | Begun
  | { readonly kind: "view"; readonly ticket: string; readonly inbound: Inbound }
  | { readonly kind: "show"; readonly ticket: string; readonly events: readonly [StreamEvent, ...Array<StreamEvent>] }
  | { readonly kind: "end"; readonly ticket: string }
  | SendRequest

/** What became of a `send`. */
export type SendOutcome = { readonly isSent: boolean } | { readonly error: SentError }

/** JSON as text, which keeps a lone surrogate whole. Both ends are this module, so its shape is not checked again. */
const json = <A>() => Schema.fromJsonString(Schema.declare((_): _ is A => true))

const id = json<TapeId>()

/** These would go on for ever, and keep a session from moving. */
const interruptOnTermination = [ClusterSchema.InterruptOnTermination, true] as const

export const Session = Entity.make("CapstanSession", [
  /** The one message that is persisted. It holds no content: that is in the session's inbox, until it is answered. */
  Rpc.make("Wake", { payload: { id } })
    .annotate(ClusterSchema.Persisted, true)
    .annotate(...interruptOnTermination),
  /** Offers a router's channels until the inbox is empty. */
  Rpc.make("Attend", {
    payload: { id, router: Schema.String, channels: Schema.Array(Schema.String) },
    success: json<ChannelRequest>(),
    stream: true
  }).annotate(...interruptOnTermination),
  Rpc.make("Delivered", { payload: { ticket: Schema.String, outcome: json<SendOutcome>() } }),
  Rpc.make("Watch", {
    payload: { id, include, catchUp: Schema.optional(Schema.Boolean) },
    success: json<Activity<ExtraEvent> | Begun>(),
    stream: true
  }).annotate(...interruptOnTermination),
  Rpc.make("Stop", { payload: { id, which: json<Stopping>() }, success: Schema.Boolean }),
  Rpc.make("Run", {
    payload: {
      id,
      job: json<RemoteJob>(),
      isStreamed: Schema.Boolean,
      include,
      hasRouter: Schema.Boolean
    },
    success: json<JobEvent>(),
    stream: true
  })
])

/** Names can be longer than the cluster's columns. */
export const entityOf = (tape: TapeId) => hash("sha256", tapeKey(tape), "base64url")

export const makeClients = Effect.map(Session.client, (clients) => (tape: TapeId) => clients(entityOf(tape)))
export type Clients = Effect.Success<typeof makeClients>

/** Tells a session's runner that it has work. The message outlives the sender, and any runner that dies on it. */
export const wakeRunner = (clients: Clients, tape: TapeId): Effect.Effect<void, StoreError> =>
  Effect.suspend(() => clients(tape).Wake({ id: tape }, { discard: true })).pipe(
    Effect.retry({ schedule: Schedule.spaced("250 millis"), times: 120 }),
    Effect.mapError(
      (cause) =>
        new StoreError({
          reason: "unavailable",
          message: `The cluster could not store a message: ${describe(cause)}`,
          cause
        })
    )
  )

/** A request fails or is interrupted when its session moves, and is then made again. The caller's own interruption passes. */
export const retryingOnMove = <A, E, R>(request: Effect.Effect<A, E, R>): Effect.Effect<A, never, R> =>
  request.pipe(
    Effect.sandbox,
    Effect.retry({ schedule: Schedule.spaced("100 millis"), until: Cause.hasDies }),
    Effect.catch((cause) => Effect.die(Cause.squash(cause)))
  )

/** Interrupt it when a runner answers. */
export const warnOfSilence = ({ session }: TapeId) =>
  Effect.delay(Effect.logWarning(`No runner has taken session "${session}" yet. Is one running?`), "15 seconds")

/** Sends an outbound for a runner, and tells it the outcome. */
export const sendFor = (
  clients: Clients,
  tape: TapeId,
  send: Outlets["send"],
  { ticket, outbound, delivery }: SendRequest
) =>
  Effect.flatMap(
    Effect.match(send(outbound, delivery), {
      onSuccess: (isSent): SendOutcome => ({ isSent }),
      onFailure: (error) => ({ error: sendError(error) })
    }),
    (outcome) => clients(tape).Delivered({ ticket, outcome })
  )
