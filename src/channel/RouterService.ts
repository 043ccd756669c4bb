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
import type { Time } from "../core/time.ts"
import type { Activity } from "../session/Sessions.ts"
import type { SetAside } from "../session/setAside.ts"
import type { TapeId } from "../tape/TapeStore.ts"

/** A message was not accepted, and nothing was stored. Send it again later. */
export class Busy extends Data.TaggedError("Busy")<{
  readonly message: string
  readonly reason: "queue" | "forks" | "turns" | "draining"
}> {
  readonly kind = "temporary"
  override toJSON = () => errorJson(this)
}

/** A session. The default namespace is the router's. */
export interface SessionRef {
  readonly session: string
  readonly namespace?: string | undefined
}

/** What the host says about a message. None of it is read from the envelope. */
export interface SubmitOptions {
  /** An agent's name. The default is the first. */
  readonly agent?: string | undefined
  readonly namespace?: string | undefined
  /** With none, `ResolveSession` says which. */
  readonly session?: string | undefined
  /** It is recorded, and `restore` makes the turn's per-turn services from it. */
  readonly caller?: Schema.Json | undefined
  /** However often a message with this key is submitted, its session takes it once. */
  readonly key?: string | undefined
  /** The decision, in place of the channel's and the hooks'. */
  readonly admission?: Admission | undefined
  /** What the sender would like. It is taken where the decision is to follow up, so a hook can still drop it. */
  readonly preferred?: Admission | undefined
  /** It is admitted now, and queued at this time. Until then it is a timer, whose name is its key. */
  readonly at?: Time | undefined
  /** Bounds for its turn alone, in place of the agent's. */
  readonly budget?: Partial<Budget> | undefined
  /** In place of the router's. */
  readonly debounce?: Duration.Input | undefined
}

/** A message that is stored. */
export interface Accepted extends TapeId {
  /** Its key, or one that was made for it. It is the `key` of its turn. */
  readonly key: string
  /** `duplicate` when that key had been accepted before. */
  readonly action: Admission["action"] | "duplicate"
  readonly reason?: string | undefined
  /** The session that has its turn, if that is on a fork. */
  readonly fork?: string | undefined
}

/** A message in a session's inbox. */
export interface Queued {
  readonly key: string
  readonly at: number
  /** `current` is a message whose turn has begun, or is the next to begin. */
  readonly place: "current" | "steer" | "follow_up"
  readonly content: Content
}

/** An `interface` faces a user. A `lifecycle` runs in the background, beside whichever interfaces do. */
export type ChannelKind = "interface" | "lifecycle"

/** How a channel is doing. `off` is one that gave nothing when it was opened. */
export interface ChannelState {
  readonly name: string
  readonly kind: ChannelKind
  readonly state: "up" | "down" | "off"
}

/** How a router is doing. */
export interface Health {
  /** What is failing. It is empty when all is well. */
  readonly problems: ReadonlyArray<"channel" | "store" | "provider" | "stalled">
  /** The messages that are accepted and not yet answered. */
  readonly unanswered: number
  /** How long the oldest of those has waited. */
  readonly oldestMs: number
  /** The sessions whose work waits for a retry or for the store, or has written nothing for ten minutes. */
  readonly stalled: number
}

export interface RouterService {
  /** Admits a message and stores it. It returns once that is durable, and the turn runs in the background. */
  readonly submit: (envelope: Envelope, options?: SubmitOptions) => Effect.Effect<Accepted, TurnError | Busy>
  /** Stores a person's answer to a pending call, and has its turn carried on in the background. */
  readonly answer: (id: string, approval: Approval, where?: Partial<SessionRef>) => Effect.Effect<TapeId, TurnError>
  /**
   * Stores an event, and has the call that waits for it carried on in the background. Two events with the same `key`, or
   * with none and the same payload, are one.
   */
  readonly deliver: (
    event: string,
    payload: unknown,
    where: SessionRef & { readonly key?: string | undefined }
  ) => Effect.Effect<Delivered, InvalidInput | StoreError>
  /** Stops the session's turns and its children, and cancels the calls that wait. Queued messages go on. It says whether there was any. */
  readonly cancel: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** `cancel`, and every queued message is recorded as dropped. */
  readonly quit: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Drops a follow-up or a steer that still waits, and says whether it did. It starts no work. */
  readonly withdraw: (key: string, where: SessionRef) => Effect.Effect<boolean, StoreError>
  /** Has the work that a dead process left carried on in the background, and says whether there was any. */
  readonly resume: (where: SessionRef) => Effect.Effect<boolean, InvalidInput | StoreError>
  /** The messages that are accepted for the session's own tape and not yet answered, in order. */
  readonly queued: (where: SessionRef) => Effect.Effect<ReadonlyArray<Queued>, StoreError>
  /** Whether this router is at work on the session, or any live process holds it. */
  readonly isLive: (where: SessionRef) => Effect.Effect<boolean, StoreError>
  readonly snapshot: (where: SessionRef) => Effect.Effect<Snapshot, StoreError>
  /** What happens in this process, or its cluster, from now on, until the router closes. For a reader that falls behind, deltas are joined. One that is 4,096 items behind even so loses the oldest. `include` adds those kinds of event, for the turns that start or resume from now on. With `catchUp`, it begins with the reply that is being streamed, or the retry that is being waited for. */
  readonly watch: <Kind extends ExtraEvent["kind"] = never>(
    where: SessionRef & { readonly include?: ReadonlyArray<Kind> | undefined; readonly catchUp?: boolean | undefined }
  ) => Effect.Effect<Stream.Stream<Activity<ExtraEvent<NoInfer<Kind>>>>, never, Scope.Scope>
  /** Waits until this process has nothing left to do for the session. */
  readonly idle: (where: SessionRef) => Effect.Effect<void>
  /** Sends an envelope to the channel that it names, and says whether that could send it. */
  readonly dispatch: (outbound: Envelope) => Effect.Effect<boolean, TurnError>
  /** Refuses new messages, and gives the accepted ones this long. It says whether they all finished. */
  readonly drain: (deadline: Duration.Input) => Effect.Effect<boolean>
  readonly isDraining: Effect.Effect<boolean>
  readonly channels: Effect.Effect<ReadonlyArray<ChannelState>>
  /** What is failing, and how much is waiting. It also brings the metrics of these up to date. */
  readonly health: Effect.Effect<Health>
  /** The messages that were set aside because they kept ending the process, the oldest first. */
  readonly listSetAside: (where?: Pick<SessionRef, "namespace">) => Effect.Effect<ReadonlyArray<SetAside>, StoreError>
  /** Queues one of those again, and gives its new key. */
  readonly retrySetAside: (key: string, where: SessionRef) => Effect.Effect<string, StoreError | NotFound>
}
