/** A channel carries messages between the router and the world. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Admission } from "../core/Admission.ts"
import type { Answer } from "../core/Answer.ts"
import type { Content } from "../core/Message.ts"
import type { Pending, StreamEvent } from "../core/StreamEvent.ts"
import type { Inbound } from "../session/Sessions.ts"
import type { AdmitMessageInput } from "../stage/inbound.ts"
import type { ChannelKind, RouterService } from "./RouterService.ts"

type Fields = Readonly<Record<string, unknown>>

/** A message for a channel's `send` to deliver. */
export interface Outbound {
  readonly content: Content
  /** The rendered envelope. If it named no channel and chat, it has those of the inbound message. */
  readonly envelope: Fields
  /** How the turn ended. With `waiting`, `content` is the reason. With `failed`, `content` says what went wrong. */
  readonly status: "done" | "waiting" | "failed"
  /** The calls that wait for a person's answer. */
  readonly pending: ReadonlyArray<Pending>
  /** The message that this answers, or `undefined` if nobody asked. */
  readonly inbound: Inbound | undefined
}

/** An open channel, which carries messages between people and the router. Every member is optional. */
export interface Channel {
  /**
   * Receives messages, and submits them to the router. If it fails, the channel is closed and opened again, with
   * backoff.
   */
  readonly run?: Effect.Effect<unknown, unknown> | undefined
  /** Delivers a reply. After a crash, it may be given the same reply again. */
  readonly send?: ((outbound: Outbound) => Answer<unknown>) | undefined
  /**
   * Reads a turn's events as they happen. The turn keeps pace with the returned Stream, and goes on without it if it
   * fails or ends early.
   */
  readonly wrapStream?:
    | ((events: Stream.Stream<StreamEvent>, inbound: Inbound) => Stream.Stream<unknown, unknown>)
    | undefined
  /** Decides what becomes of a message from this channel. If it gives no answer, the `admitMessage` hooks decide. */
  readonly admit?: ((input: AdmitMessageInput) => Answer<Admission | null | undefined | void>) | undefined
}

/**
 * A function that opens a channel for as long as the scope lasts. Messages that it submits get the channel's name. It
 * may return nothing, as when the channel is not configured. A `ConfigurationError` at the first opening fails
 * start-up.
 */
export type OpenChannel<R = never> = (
  router: RouterService
) => Effect.Effect<Channel | undefined | void, unknown, R | Scope.Scope>

/** The value of a `channel` contribution. */
export interface ChannelContribution {
  readonly kind: ChannelKind
  readonly open: OpenChannel
}
