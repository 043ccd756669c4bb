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

/** A model at Anthropic or, given a `baseUrl`, on any server that speaks its protocol. */
export const layer = (options: ProviderOptions<ApiKey>): Layer.Layer<Model, ConfigurationError> =>
  httpModel.layer(provider, { authorize, protocol: messagesApi }, options)

/** The `anthropic` row of the `Providers` table. */
export const provider: Provider<ProviderOptions<ApiKey>> = {
  name: "anthropic",
  baseUrl: "https://api.anthropic.com/v1",
  keyVariables: ["ANTHROPIC_API_KEY"],
  defaultModel: "claude-sonnet-5-5",
  layer
}
