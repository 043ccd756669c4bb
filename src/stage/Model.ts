import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Stream from "effect/Stream"
import type { Answer } from "../core/Answer.ts"
import type { ProviderError } from "../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { DeltaEvent } from "../core/StreamEvent.ts"
import type { Usage } from "../core/Usage.ts"
import type { TurnFields } from "./Turn.ts"

/** What is known about a model, such as the size of its context. Unknown facts are left out. */
export interface ModelFacts {
  /** How many tokens the model's context holds. */
  readonly contextTokens?: number | undefined
  /** Whether the model's replies come with a `cost`. */
  readonly hasPrice?: boolean | undefined
  /** @internal What this usage would cost. It prices a call that was cancelled, and so has no reply. */
  readonly costOf?: ((usage: Usage) => Effect.Effect<number | undefined>) | undefined
}

/** The interface of the `Model` service. Implement it to connect a model of your own. */
export interface ModelService {
  /**
   * The model's id, as `provider:model`. Replies carry it, so that reasoning goes back only to the model that made it.
   */
  readonly id: string
  /**
   * Makes one attempt at a request, and streams deltas and then exactly one reply. It must not retry: `ModelCall` does
   * that.
   */
  readonly stream: (request: ModelRequest) => Stream.Stream<DeltaEvent | ModelReply, ProviderError>
  /** Gives what is known about the model. It is run before each call, so it should cache what it loads. */
  readonly facts?: Effect.Effect<ModelFacts> | undefined
  /** Models that `ModelCall` tries in order when this one has failed. */
  readonly fallbacks?: ReadonlyArray<ModelService>
  /** @internal What else decides its replies, such as its server and its effort. An eval hashes this. */
  readonly settings?: unknown
  /** @internal Asks its server for the ids of its models. There are none if the server gives no list. */
  readonly offered?: Effect.Effect<ReadonlyArray<string>> | undefined
}

/** The service of the language model that agents call. A provider's Layer, such as `Anthropic.layer`, provides it. */
export class Model extends Context.Service<Model, ModelService>()("effect-capstan/Model") {}

/** It runs before any provider is called. A replay stops there, even if a plugin has built that provider for itself. */
export const BeforeProvider = Context.Reference<Effect.Effect<void>>("effect-capstan/BeforeProvider", {
  defaultValue: () => Effect.void
})

/** Gives the model for a turn, from its namespace or its caller. With no answer, the agent's own model takes the turn. */
export type ChooseModel = (turn: TurnFields) => Answer<Layer.Layer<Model, unknown> | null | undefined | void>

/** The model in context. A turn provides its agent's, and middleware may provide another around `next`. */
export const currentModel: Effect.Effect<ModelService> = Effect.contextWith((services: Context.Context<never>) =>
  Effect.succeed(Context.getUnsafe(services, Model))
)
