import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type { Envelope } from "../core/Envelope.ts"
import type { NotFound, TurnError } from "../core/Errors.ts"
import type { ModelOptions } from "../core/ModelOptions.ts"
import type { Budget } from "../core/Spent.ts"
import type { ExtraEvent, StreamEvent } from "../core/StreamEvent.ts"
import type { TurnResult } from "../core/TurnResult.ts"

/** The options of one turn. The host gives them, and none is read from the envelope, whose sender may be anyone. */
export interface InboundOptions {
  /** The agent that takes the turn, or its name. The default is the runtime's first. */
  readonly agent?: string | { readonly name: string } | undefined
  /**
   * The group that the session belongs to, such as a tenant. Nothing is found across namespaces. The default is
   * `"default"`.
   */
  readonly namespace?: string | undefined
  /** Who sent the message. It is recorded on the tape, so keep secrets out of it. */
  readonly caller?: Schema.Json | undefined
  /** An idempotency key. However often a message with this key is sent, its session has one turn for it. */
  readonly key?: string | undefined
  /** Bounds for this turn alone, in place of the agent's. They are recorded, and hold when it is resumed. */
  readonly budget?: Partial<Budget> | undefined
}

/** The further kinds of event that a stream is to have. */
export interface Including<Kind extends string> {
  /** Further kinds of event for the stream to have, such as `progress` and `child`. */
  readonly include?: ReadonlyArray<Kind> | undefined
}

/** Names the session to resume or compact. The default `namespace` is `"default"`. */
export interface ResumeOptions {
  readonly session: string
  readonly namespace?: string | undefined
}

/** The input of a `modelOptions` hook: the session that models are offered for, if there is one. */
export interface ModelOptionsQuery {
  readonly session?: string | undefined
  readonly namespace?: string | undefined
}

/** A contribution's value, with its name and its plugin's, as `Capstan.contributions` returns it. */
export interface Contributed<A> {
  readonly plugin: string
  readonly name: string
  readonly value: A
}

/**
 * The service that takes turns, which `Capstan.layer` provides. Most programs use it through `agent.run` and the
 * functions of `Capstan`.
 */
export class AgentRuntime extends Context.Service<
  AgentRuntime,
  {
    readonly processInbound: (envelope: Envelope, options?: InboundOptions) => Effect.Effect<TurnResult, TurnError>
    readonly stream: <Kind extends ExtraEvent["kind"] = never>(
      envelope: Envelope,
      options?: InboundOptions & Including<Kind>
    ) => Stream.Stream<StreamEvent | ExtraEvent<NoInfer<Kind>>, TurnError>
    readonly resume: (options: ResumeOptions) => Effect.Effect<TurnResult, TurnError>
    readonly resumeStream: <Kind extends ExtraEvent["kind"] = never>(
      options: ResumeOptions & Including<Kind>
    ) => Stream.Stream<StreamEvent | ExtraEvent<NoInfer<Kind>>, TurnError>
    readonly contributions: <A>(
      surface: { readonly name: string; readonly is: (value: unknown) => value is A },
      agent?: InboundOptions["agent"]
    ) => Effect.Effect<ReadonlyArray<Contributed<A>>, NotFound>
    readonly compact: (options: ResumeOptions) => Effect.Effect<void, TurnError>
    /** The services that the runtime exports, and those that only Capstan's own modules use. */
    readonly "~services": Context.Context<never>
    readonly modelOptions: (query?: ModelOptionsQuery) => Effect.Effect<ModelOptions, TurnError>
  }
>()("effect-capstan/AgentRuntime") {}
