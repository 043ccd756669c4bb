import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type * as Schema from "effect/Schema"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Effort } from "../core/ModelRequest.ts"
import type { Model } from "../stage/Model.ts"
import type { DeadlineOptions } from "./wire/Deadline.ts"

/**
 * An API key, or an Effect that gives the current key. The Effect runs before each attempt, so cache it if it is slow.
 */
export type ApiKey = Redacted.Redacted | Effect.Effect<Redacted.Redacted, unknown>

/** The options that the `layer` of every HTTP provider takes. Only `model` is required. */
export interface ProviderOptions<Key extends ApiKey = Redacted.Redacted> extends DeadlineOptions {
  /** The provider's name for the model. */
  readonly model: string
  /**
   * The server's address with its version segment, as in `http://localhost:8080/v1`. The default is the provider's own.
   */
  readonly baseUrl?: string | undefined
  /** The API key. The default is the variable `CAPSTAN_API_KEY`, else the provider's usual variable. */
  readonly apiKey?: Key | undefined
  /** The output limit of a request that sets none. */
  readonly maxTokens?: number | undefined
  /** The reasoning effort of a request that sets none. By default it is the model's own. */
  readonly effort?: Effort | undefined
  /** More headers for each request. */
  readonly headers?: Readonly<Record<string, string | Redacted.Redacted>> | undefined
  /** More fields for each request's body, in the provider's own terms. */
  readonly body?: Schema.JsonObject | undefined
}

/** A company or server that hosts models: its name, its address, and where to find its key. */
export interface Vendor {
  /** The `PROVIDER` of `PROVIDER:ID`. */
  readonly name: string
  readonly baseUrl: string
  /** The environment variables that usually hold the key. It is empty if the vendor needs no key. */
  readonly keyVariables: ReadonlyArray<string>
  /** A model that can call tools, for someone who has a key and no preference. */
  readonly defaultModel: string
}

/** A `Vendor` together with the `layer` function that provides its models. */
export interface Provider<Options extends ProviderOptions<ApiKey> = ProviderOptions> extends Vendor {
  /** Provides one of this provider's models as the `Model`. */
  readonly layer: (options: Options) => Layer.Layer<Model, ConfigurationError>
}
