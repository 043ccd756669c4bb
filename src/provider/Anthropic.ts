/** The Anthropic Messages protocol. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import type { Authorize } from "./http/Endpoint.ts"
import * as httpModel from "./http/httpModel.ts"
import { messagesApi } from "./messages/encoder.ts"
import type { ApiKey, Provider, ProviderOptions } from "./Provider.ts"

const authorize: Authorize = (key) => ({
  "anthropic-version": "2023-06-01",
  ...(key !== undefined && { "x-api-key": key })
})

/**
 * Provides a `Model` from Anthropic or, given a `baseUrl`, from any server that speaks its protocol. The default key is
 * `CAPSTAN_API_KEY`, else `ANTHROPIC_API_KEY`.
 *
 * @example
 * const model = Anthropic.layer({ model: "claude-sonnet-5-5", maxTokens: 4096 })
 */
export const layer = (options: ProviderOptions<ApiKey>): Layer.Layer<Model, ConfigurationError> =>
  httpModel.layer(provider, { authorize, protocol: messagesApi }, options)

/**
 * Anthropic as a `Provider`: its address, key variable, default model and `layer`. `Providers.layer` knows it as
 * `anthropic`.
 */
export const provider: Provider<ProviderOptions<ApiKey>> = {
  name: "anthropic",
  baseUrl: "https://api.anthropic.com/v1",
  keyVariables: ["ANTHROPIC_API_KEY"],
  defaultModel: "claude-sonnet-5-5",
  layer
}
