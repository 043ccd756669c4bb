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

/** What the host says about an inbound. None of it is read from the envelope, whose sender may be anyone. */
export interface InboundOptions {
  /** An agent, or its name. The default is the first. */
  readonly agent?: string | { readonly name: string } | undefined
  /** Whose sessions these are. The default is `"default"`. */
  readonly namespace?: string | undefined
  /** Who sent it. It is recorded on the tape, so keep secrets out of it. */
  readonly caller?: Schema.Json | undefined
  /** An idempotency key. However often an inbound with it is sent, its session has one turn for it. */
  readonly key?: string | undefined
  /** Bounds for this turn alone, in place of the agent's. They are recorded, and hold when it is resumed. */
  readonly budget?: Partial<Budget> | undefined
}

/** The further kinds of event that a stream is to have. */
export interface Including<Kind extends string> {
  readonly include?: ReadonlyArray<Kind> | undefined
}

/** Which session to resume. */
export interface ResumeOptions {
  readonly session: string
  readonly namespace?: string | undefined
}

/** What a `modelOptions` contribution is asked. */
export interface ModelOptionsQuery {
  readonly session?: string | undefined
  readonly namespace?: string | undefined
}

/** A contribution's value, and whose it is. */
export interface Contributed<A> {
  readonly plugin: string
  readonly name: string
  readonly value: A
}

/** The running runtime, which `Capstan.layer` provides. Turns start here. */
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
