import type * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type * as Schema from "effect/Schema"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import type { DeadlineOptions } from "./wire/Deadline.ts"

/** What every HTTP adapter takes. */
export interface ProviderOptions extends DeadlineOptions {
  /** The provider's name for the model. */
  readonly model: string
  /** With its version segment, as in `http://localhost:8080/v1`. */
  readonly baseUrl?: string | undefined
  /** By default `CAPSTAN_API_KEY`, else the provider's usual variable. */
  readonly apiKey?: Redacted.Redacted | undefined
  /** The output limit of a request that sets none. */
  readonly maxTokens?: number | undefined
  /** More headers for each request. */
  readonly headers?: Readonly<Record<string, string | Redacted.Redacted>> | undefined
  /** More fields for each request's body, such as `reasoning_effort` or `thinking`. */
  readonly body?: Schema.JsonObject | undefined
}

/** Who serves a protocol, and where. */
export interface Vendor {
  /** The `PROVIDER` of `PROVIDER:ID`. */
  readonly name: string
  readonly baseUrl: string
  /** Where its key usually is. Empty if it needs none. */
  readonly keyVariables: ReadonlyArray<string>
  /** A model that can call tools, for someone who has a key and no preference. */
  readonly defaultModel: string
}

/** A row of the `Providers` table. */
export interface Provider<Options extends ProviderOptions = ProviderOptions> extends Vendor {
  readonly layer: (options: Options) => Layer.Layer<Model, ConfigurationError>
}
