/** The Anthropic Messages protocol. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import * as httpModel from "./http/httpModel.ts"
import { decoder } from "./messages/decoder.ts"
import { encoder } from "./messages/encoder.ts"
import type { ProviderOptions, Provider } from "./Provider.ts"
import type { Protocol } from "./wire/Protocol.ts"

/** A model at Anthropic or, given a `baseUrl`, on any server that speaks its protocol. */
export const layer = (options: ProviderOptions): Layer.Layer<Model, ConfigurationError> => {
  const protocol: Protocol = {
    path: "/messages",
    headers: (key) => ({ "anthropic-version": "2023-06-01", ...(key !== undefined && { "x-api-key": key }) }),
    encoder: (model, id) => encoder(model, id, options),
    decoder
  }
  return httpModel.layer(provider, protocol, options)
}

/** The `anthropic` row of the `Providers` table. */
export const provider: Provider = {
  name: "anthropic",
  baseUrl: "https://api.anthropic.com/v1",
  keyVariables: ["ANTHROPIC_API_KEY"],
  defaultModel: "claude-sonnet-4-6",
  layer
}
