/** What the router needs of a runtime, beyond what a program does. It is not public. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type * as Stream from "effect/Stream"
import type { Envelope } from "../core/Envelope.ts"
import type { ConfigurationError, StoreError, TurnError } from "../core/Errors.ts"
import type { Content } from "../core/Message.ts"
import type { Pending, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { Entry } from "../tape/Entry.ts"
import type { HeldTape } from "../tape/Tape.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import type { InboundOptions } from "./AgentRuntime.ts"
import type { Turn } from "./Turn.ts"

/** Takes each outbound that has come through the hooks, with what it answers, and what its turn waits for. */
export type Outlet = (
  outbound: Envelope,
  about: {
    readonly status: "done" | "waiting"
    readonly pending: ReadonlyArray<Pending>
    readonly inbound: {
      readonly namespace: string
      readonly session: string
      readonly envelope: Record<string, unknown>
    }
  }
) => Effect.Effect<unknown, TurnError>

/** How a turn that the router runs differs from a program's. Its per-turn services come from `restore`. */
export interface Routed {
  readonly steers?: Effect.Effect<ReadonlyArray<{ content: Content; key?: string | undefined }>, TurnError, Turn>
  /** If the turn is over, its outbounds are sent again: a process may have died before they were. */
  readonly sendsAgain?: boolean
  /** In place of the one that is bound. */
  readonly outlet?: Outlet
  /** It is given the turn's result, before the `final` event. */
  readonly onResult?: (result: TurnResult) => void
  /** A change of the agent's identity is warned of: in a cluster, it may be a node that was left behind. */
  readonly warnsOfChange?: boolean
  /** It is given a way to read the turn's tape, as far as that is committed. */
  readonly onTape?: (entries: () => ReadonlyArray<Entry>) => void
}

export interface Backstage {
  /** Runs `work` among the stages and services that this inbound's turn would have, with no tape. */
  readonly beforeTurn: <A>(
    envelope: Envelope,
    options: InboundOptions & { readonly namespace: string; readonly session?: string | undefined },
    work: Effect.Effect<A, TurnError, Turn>
  ) => Effect.Effect<A, TurnError>
  /** Takes the turn of a message that was stored. */
  readonly deliver: (
    envelope: Envelope,
    options: InboundOptions & TapeId & Routed & { readonly isRecorded?: boolean }
  ) => Stream.Stream<StreamEvent, TurnError>
  readonly resume: (options: TapeId & Routed) => Stream.Stream<StreamEvent, TurnError>
  /** Waits to be the tape's writer, between its turns. */
  readonly hold: (id: TapeId) => Effect.Effect<HeldTape, StoreError, Scope.Scope>
  readonly bind: (outlet: Outlet) => Effect.Effect<void, ConfigurationError, Scope.Scope>
}
