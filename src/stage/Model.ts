import * as Context from "effect/Context"
import type * as Stream from "effect/Stream"
import type { ProviderError } from "../core/Errors.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import type { DeltaEvent } from "../core/StreamEvent.ts"

/** A model behind some protocol. */
export interface ModelService {
  /** `provider:model`. Replies carry it, so that reasoning goes back only to the model that made it. */
  readonly id: string
  /** One attempt: deltas, then exactly one reply. It never retries: `ModelCall` owns that. */
  readonly stream: (request: ModelRequest) => Stream.Stream<DeltaEvent | ModelReply, ProviderError>
  /** Models that `ModelCall` tries in order when this one has failed. */
  readonly fallbacks?: ReadonlyArray<ModelService>
}

/** What a provider adapter provides. */
export class Model extends Context.Service<Model, ModelService>()("effect-capstan/Model") {}
