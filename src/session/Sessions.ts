/**
 * The one owner of each session's work. A program's turns and a router's both go through it. It orders them, holds
 * their tapes, cancels them, and knows which replies are not yet sent. It has a local Layer and a cluster Layer.
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { SteeringInbox } from "../agent/steering.ts"
import type { Envelope } from "../core/Envelope.ts"
import type { ConfigurationError, ErrorJson, InvalidInput, StoreError, TurnError } from "../core/Errors.ts"
import type { Bounds } from "../core/Spent.ts"
import type { ExtraEvent, Pending, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { AgentRuntime, InboundOptions } from "../stage/AgentRuntime.ts"
import type { Emit } from "../stage/emitting.ts"
import type { Turn } from "../stage/Turn.ts"
import type { EntryOf, Parent } from "../tape/Entry.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { Receipt, TapeId } from "../tape/TapeStore.ts"
import type { RecordedTurn } from "../tape/turns.ts"
import type { Item } from "./Inbox.ts"
import type { Ending } from "./settle.ts"
import type { Tally } from "./slots.ts"

/** A turn to take: that of a message, or a further attempt at a session's last. */
export type Job = InboundJob | ({ readonly kind: "resume"; readonly key?: string } & TapeId)

export interface InboundJob extends Omit<InboundOptions, "budget"> {
  readonly kind: "inbound"
  readonly envelope: Envelope
  /** With none, `ResolveSession` says which. */
  readonly session?: string | undefined
  /** The agent's name comes from a tape or another node, so it may be that of a child. */
  readonly mayBeChild?: boolean | undefined
  /** No person sent it, so it cancels no call that waits. */
  readonly isAutomatic?: boolean | undefined
  /** The id of the kept call that this turn is for. */
  readonly continues?: string | undefined
  /** For a child in the background. */
  readonly parent?: Parent | undefined
  readonly bounds?: Bounds | undefined
  /** The agents that have handed the conversation on to this job's agent. */
  readonly handedFrom?: ReadonlyArray<string> | undefined
}

/** How a turn is run. */
export interface TakeOptions {
  readonly emit?: Emit<StreamEvent> | undefined
  /** The further kinds of event that `emit` takes. */
  readonly include?: ReadonlyArray<ExtraEvent["kind"]> | undefined
  /** Where its per-turn services come from, if not from the calling code: its parent's caller, or `restore`. */
  readonly services?: "inherited" | "restored"
  /** Where its outbounds go after the hooks. The default is the router that is open when they are sent. */
  readonly outlet?: () => Outlets["send"] | undefined
  readonly steers?: SteeringInbox["Service"]["take"]
  /** The key of the inbox item that it is for. That item stays queued until the reply is sent. */
  readonly item?: string
  /** Whether that item is still in its inbox. */
  readonly isQueued?: Effect.Effect<boolean, StoreError> | undefined
  /** If the turn is found over, its reply is sent again. */
  readonly sendsAgain?: boolean | undefined
  /** A change of the agent's identity is warned of: in a cluster, it may be a node that was left behind. */
  readonly warnsOfChange?: boolean | undefined
}

/** A turn's hold on its session. */
export interface Hold {
  readonly tape: HeldTape
  /** Call it before the turn's end is committed. With `isDurable`, even a crash leaves the reply known as unsent. */
  readonly expectReply: (reply: string, isDurable: boolean) => Effect.Effect<void, StoreError>
  /** Sets a timer for each call of the turn that stops waiting at a time. */
  readonly setTimers: (turn: RecordedTurn) => Effect.Effect<void, StoreError>
  /** Releases the tape, waits for the session's earlier replies, and runs `sending`, unless this reply has been sent. */
  readonly send: <A, E>(reply: string, sending: Effect.Effect<A, E>) => Effect.Effect<A | undefined, E | StoreError>
}

/** Waits to be the session's one writer. */
export type HoldSession = (id: TapeId) => Effect.Effect<Hold, StoreError | InvalidInput, Scope.Scope>

/** Runs `work` with the stages and services that this inbound's turn would have, and no tape. */
type BeforeTurn = <A>(
  envelope: Envelope,
  options: InboundOptions & { readonly namespace: string; readonly session?: string | undefined },
  work: Effect.Effect<A, TurnError, Turn>
) => Effect.Effect<A, TurnError>

/** Takes turns in this process. The runtime provides it, and only `Sessions` calls it. */
export class Turns extends Context.Service<
  Turns,
  {
    readonly take: (job: Job, options: TakeOptions, hold: HoldSession) => Effect.Effect<TurnResult, TurnError>
    readonly compact: (id: TapeId, hold: HoldSession) => Effect.Effect<void, TurnError>
    readonly beforeTurn: BeforeTurn
  }
>()("effect-capstan/Turns") {}

/** What work that outlasts its call needs of the sessions' owner. */
export interface Background {
  /** Whether anything here works through inboxes. */
  readonly isServed: () => boolean
  /** Stores an item. A turn that is running here hears a report before its next step. */
  readonly post: (id: TapeId, item: Item) => Effect.Effect<void, StoreError>
}

export class Sessions extends Context.Service<
  Sessions,
  {
    /** Takes a turn wherever its session is. It fails with `AbortTurn` if a router cancels it. */
    readonly take: (job: Job, options: TakeOptions) => Effect.Effect<TurnResult, TurnError>
    readonly compact: (id: TapeId) => Effect.Effect<void, TurnError>
    readonly beforeTurn: BeforeTurn
    readonly background: Background
    /** Works through sessions' inboxes for a router, until the scope closes. A runtime has at most one router. */
    readonly attach: (router: AttachedRouter) => Effect.Effect<Inboxes, ConfigurationError, Scope.Scope>
  }
>()("effect-capstan/Sessions") {}

/** The message that a turn answers, as a channel sees it. */
export interface Inbound {
  readonly namespace: string
  readonly session: string
  /** The plain data of the message's envelope, with whatever the channel put there to address a reply. */
  readonly envelope: Readonly<Record<string, unknown>>
}

/** An item of `router.watch`: an event of a turn, or how the turn's message was handled, once that is on the tape. */
export type Activity<Included = never> = { readonly key: string } & (
  | {
      readonly kind: "event"
      readonly event: StreamEvent | Included
      /** How many entries the session's tape had by then. A turn on a fork does not say. */
      readonly length?: number | undefined
    }
  | { readonly kind: "handled"; readonly status: EntryOf<"handled">["status"] | "dropped" }
)

/** What a channel is told with an outbound. */
export interface Delivery {
  readonly status: "done" | "waiting" | "failed"
  readonly pending: ReadonlyArray<Pending>
  readonly inbound: Inbound | undefined
}

/** Shows one turn's events to a channel. */
export interface Viewer {
  readonly show: Emit<StreamEvent>
  readonly end: Effect.Effect<void>
}

/** The way out to a router's channels. */
export interface Outlets {
  /** It says whether a channel could send the outbound. */
  readonly send: (outbound: Envelope, delivery: Delivery) => Effect.Effect<boolean, TurnError>
  /** It gives nothing if the inbound's channel does not want events. */
  readonly viewer: (inbound: Inbound) => Effect.Effect<Viewer | undefined, never, Scope.Scope>
}

/** Says why this process must not take the turn of an envelope that was recorded. */
export type Objection = (envelope: Schema.JsonObject) => string | undefined

/** How a router has its work tried. */
export interface TryLimits {
  /** Turns at once in this process. */
  readonly turns: number
  /** How many restarts some work may bring down before it is set aside. */
  readonly crashes: number
  /** For how many milliseconds work is tried again after a temporary failure. */
  readonly retryFor: number
}

export interface AttachedRouter {
  readonly outlets: Outlets
  /** The names of the channels that send replies or show turns. */
  readonly speaking: () => ReadonlyArray<string>
  readonly objection: Objection | undefined
  readonly limits: TryLimits
  /** Hears how each try in this process ends, and of each failure on the way. */
  readonly saw: (ending: Ending) => void
}

/** Which of a session's turns to stop. */
export interface Stopping {
  /** The inbox keys of the router's. */
  readonly keys: ReadonlyArray<string>
  /** Of those that a program began: the one that holds the tape, or those that wait for it too. */
  readonly direct: "none" | "running" | "all"
}

/** What a router asks of the sessions' owner. */
export interface Inboxes {
  /** Runs `work` while nothing else in this process acts on the session's inbox. No plugin's code may run inside it. */
  readonly exclusively: <A, E, R>(id: TapeId, work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Stores an item, and has the inbox looked at. Call it inside `exclusively`. */
  readonly post: (id: TapeId, item: Item) => Effect.Effect<Receipt, StoreError>
  /** Has the session's inbox looked at. */
  readonly wake: (id: TapeId) => Effect.Effect<void, StoreError>
  /** Interrupts turns, waits for them to stop unless the caller is in a turn, and says whether there was any. */
  readonly stop: (id: TapeId, which: Stopping) => Effect.Effect<boolean>
  readonly watch: (
    id: TapeId,
    include?: TakeOptions["include"],
    catchUp?: boolean
  ) => Effect.Effect<Stream.Stream<Activity<ExtraEvent>>, never, Scope.Scope>
  /** How many of this router's turns are running or waiting to, by namespace. */
  readonly load: Tally
  /** The sessions whose work the store is holding up in this process, by `tapeKey`, each with the error. */
  readonly heldUp: ReadonlyMap<string, ErrorJson>
  readonly isAwake: (id: TapeId) => boolean
  readonly idle: (id: TapeId) => Effect.Effect<void>
  readonly allIdle: Effect.Effect<void>
}

/** The owner of a runtime's sessions. */
export const sessionsOf = (runtime: AgentRuntime["Service"]) => Context.getUnsafe(runtime["~services"], Sessions)
