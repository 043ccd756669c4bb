/** What the router does. */
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Approval } from "../agent/tools/answers.ts"
import type { Delivered } from "../agent/waiting/events.ts"
import type { Admission, Snapshot } from "../core/Admission.ts"
import type { Envelope } from "../core/Envelope.ts"
import { errorJson, type InvalidInput, type NotFound, type StoreError, type TurnError } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { Budget } from "../core/Spent.ts"
import type { ExtraEvent } from "../core/StreamEvent.ts"
import type { Time } from "../core/text/time.ts"
import type { Activity } from "../session/Sessions.ts"
import type { SetAside } from "../session/setAside.ts"
import type { TapeId } from "../tape/TapeStore.ts"

/**
 * The router is at a limit or is draining, so it refused a message and stored nothing. Send the message again later.
 */
export class Busy extends Data.TaggedError("Busy")<{
  readonly message: string
  readonly reason: "queue" | "forks" | "turns" | "draining"
}> {
  readonly kind = "temporary"
  override toJSON = () => errorJson(this)
}

/** Names a session for the router's methods. The default `namespace` is the router's. */
export interface SessionRef {
  readonly session: string
  readonly namespace?: string | undefined
}

/** The options of `router.submit`. The host gives them, and none is read from the envelope. */
export interface SubmitOptions {
  /** The name of the agent that takes the message. The default is the runtime's first. */
  readonly agent?: string | undefined
  /** The namespace of the message's session. The default is the router's. */
  readonly namespace?: string | undefined
  /** The message's session. By default the `ResolveSession` stage finds it from the envelope. */
  readonly session?: string | undefined
  /** Who sent the message. It is recorded, and `restore` makes the turn's per-turn services from it. */
  readonly caller?: Schema.Json | undefined
  /** An idempotency key. However often a message with this key is submitted, its session takes it once. */
  readonly key?: string | undefined
  /** What becomes of the message. It overrides the channel's `admit` and the `admitMessage` hooks. */
  readonly admission?: Admission | undefined
  /**
   * The admission that the sender would like. It replaces only a decision to follow up, so a hook can still drop the
   * message.
   */
  readonly preferred?: Admission | undefined
  /**
   * A later time at which to queue the message. It is admitted now, and until then it is a timer whose name is its key.
   */
  readonly at?: Time | undefined
  /** Bounds for this message's turn alone, in place of the agent's. */
  readonly budget?: Partial<Budget> | undefined
  /** The debounce time for this message, in place of the router's. */
  readonly debounce?: Duration.Input | undefined
}

/** The result of `router.submit`: the message's session and key, and what the router will do with it. */
export interface Accepted extends TapeId {
  /** The message's key: the one that was given, or a new one. It is also the `key` of the message's turn. */
  readonly key: string
  /** How the message was admitted, or `duplicate` if its key had been accepted before. */
  readonly action: Admission["action"] | "duplicate"
  readonly reason?: string | undefined
  /** The fork's session, if the message has its turn on a fork. */
  readonly fork?: string | undefined
}

/** A message in a session's inbox, as `router.queued` lists it. */
export interface Queued {
  readonly key: string
  readonly at: number
  /** `current` is a message whose turn has begun, or is the next to begin. */
  readonly place: "current" | "steer" | "follow_up"
  readonly content: Content
}

/**
 * The kind of a channel. An `interface` faces a user. A `lifecycle` channel runs in the background, beside any
 * interfaces.
 */
export type ChannelKind = "interface" | "lifecycle"

/** Whether a channel is `up`, `down` or `off`. It is `off` if opening it returned nothing. */
export interface ChannelState {
  readonly name: string
  readonly kind: ChannelKind
  readonly state: "up" | "down" | "off"
}

/** The result of `router.health`: what is failing, and how much work is waiting. */
export interface Health {
  /** What is failing. It is empty when all is well. */
  readonly problems: ReadonlyArray<"channel" | "store" | "provider" | "stalled">
  /** How many messages are accepted and not yet answered. */
  readonly unanswered: number
  /** How long the oldest unanswered message has waited, in milliseconds. */
  readonly oldestMs: number
  /**
   * How many sessions have work that waits for a retry or for the store, or that has written nothing for ten minutes.
   */
  readonly stalled: number
}

/** The methods of the `Router` service, which submit messages and control their sessions' work. */
export interface RouterService {
  /** Admits a message and stores it. It returns once the message is durable, and the turn runs in the background. */
  readonly submit: (envelope: Envelope, options?: SubmitOptions) => Effect.Effect<Accepted, TurnError | Busy>
  /** Stores a person's answer to a pending call, and resumes the call's turn in the background. */
  readonly answer: (id: string, approval: Approval, where?: Partial<SessionRef>) => Effect.Effect<TapeId, TurnError>
  /**
   * Stores an event, and resumes the call that waits for it in the background. An event is a duplicate if it has the
   * same `key` as an earlier one or, with no key, the same payload.
   */
  readonly deliver: (
    event: string,
    payload: unknown,
    where: SessionRef & { readonly key?: string | undefined }
  ) => Effect.Effect<Delivered, InvalidInput | StoreError>
  /**
   * Stops the session's turns and children, and cancels the calls that wait. Queued messages still get their turns.
   * Returns whether there was anything to stop.
   */
  readonly cancel: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Stops the session's work as `cancel` does, and also records every queued message as dropped. */
  readonly quit: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Drops a follow-up or a steer that is still queued, and returns whether it did. It starts no work. */
  readonly withdraw: (key: string, where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Continues, in the background, the work that a dead process left in a session. Returns whether there was any. */
  readonly resume: (where: SessionRef) => Effect.Effect<boolean, InvalidInput | StoreError>
  /** Lists the messages that are accepted for the session's own tape and not yet answered, in order. */
  readonly queued: (where: SessionRef) => Effect.Effect<ReadonlyArray<Queued>, StoreError>
  /** Whether this router is at work on the session, or any live process holds it. */
  readonly isLive: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Counts the session's running turns and waiting messages, and reports any problem that holds them up. */
  readonly snapshot: (where: SessionRef) => Effect.Effect<Snapshot, StoreError>
  /**
   * Streams what happens in a session from now on, in this process or its cluster, until the router closes. `include`
   * adds kinds of event, for the turns that start or resume from now on. With `catchUp`, the stream begins with the
   * reply that is being written, or the retry that is being waited for.
   *
   * If the reader falls behind, deltas are joined. A reader that is still 4,096 items behind loses the oldest.
   */
  readonly watch: <Kind extends ExtraEvent["kind"] = never>(
    where: SessionRef & { readonly include?: ReadonlyArray<Kind> | undefined; readonly catchUp?: boolean | undefined }
  ) => Effect.Effect<Stream.Stream<Activity<ExtraEvent<NoInfer<Kind>>>>, never, Scope.Scope>
  /** Waits until this process has nothing left to do for the session. */
  readonly idle: (where: SessionRef) => Effect.Effect<void>
  /** Sends an envelope to the channel that it names, and returns whether the channel could send it. */
  readonly dispatch: (outbound: Envelope) => Effect.Effect<boolean, TurnError>
  /** Refuses new messages, and waits up to `deadline` for the accepted ones. Returns whether they all finished. */
  readonly drain: (deadline: Duration.Input) => Effect.Effect<boolean>
  /** Whether `drain` has been called, so that new messages are refused. */
  readonly isDraining: Effect.Effect<boolean>
  /** Lists each channel, with its kind and whether it is up. */
  readonly channels: Effect.Effect<ReadonlyArray<ChannelState>>
  /** Reports what is failing, and how much work is waiting. It also updates the metrics of these. */
  readonly health: Effect.Effect<Health>
  /** Lists the messages that were set aside because they kept ending the process, the oldest first. */
  readonly listSetAside: (where?: Pick<SessionRef, "namespace">) => Effect.Effect<ReadonlyArray<SetAside>, StoreError>
  /** Queues a message from `listSetAside` again, and returns its new key. */
  readonly retrySetAside: (key: string, where: SessionRef) => Effect.Effect<string, StoreError | NotFound>
}
