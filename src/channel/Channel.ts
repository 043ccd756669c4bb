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

/** Something to send. */
export interface Outbound {
  readonly content: Content
  /** The rendered envelope. One that names no channel and chat has those of the inbound. */
  readonly envelope: Fields
  /** With `waiting`, `content` is the reason. With `failed`, it says what went wrong. */
  readonly status: "done" | "waiting" | "failed"
  readonly pending: ReadonlyArray<Pending>
  /** What it answers, unless nobody asked. */
  readonly inbound: Inbound | undefined
}

/** A channel that is open. Every part is optional. */
export interface Channel {
  /** Receives messages, and submits them. If it fails, the channel is closed and opened again, with backoff. */
  readonly run?: Effect.Effect<unknown, unknown> | undefined
  /** After a crash it may be given the same reply again. */
  readonly send?: ((outbound: Outbound) => Answer<unknown>) | undefined
  /** Sees a turn as it goes. The turn keeps pace with it, and goes on without it if it fails or ends early. */
  readonly wrapStream?:
    | ((events: Stream.Stream<StreamEvent>, inbound: Inbound) => Stream.Stream<unknown, unknown>)
    | undefined
  /** Asked before the `admitMessage` hooks. With no answer, they decide. */
  readonly admit?: ((input: AdmitMessageInput) => Answer<Admission | null | undefined | void>) | undefined
}

/**
 * Opens a channel for as long as the scope lasts. What it submits bears its name. It may give nothing, as when it has
 * not been configured. A `ConfigurationError` at the first opening fails start-up.
 */
export type OpenChannel<R = never> = (
  router: RouterService
) => Effect.Effect<Channel | undefined | void, unknown, R | Scope.Scope>

/** The value of a `channel` contribution. */
export interface ChannelContribution {
  readonly kind: ChannelKind
  readonly open: OpenChannel
}
