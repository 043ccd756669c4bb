/** The Chat Completions protocol: OpenAI's, and that of most other servers. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import { decoder } from "./chat/decoder.ts"
import { type Dialect, guess } from "./chat/Dialect.ts"
import { encoder } from "./chat/encoder.ts"
import * as httpModel from "./http/httpModel.ts"
import type { ProviderOptions, Provider, Vendor } from "./Provider.ts"
import type { Protocol } from "./wire/Protocol.ts"

/** The options of a Chat Completions model. */
export interface Options extends ProviderOptions {
  /** What is known of the server's dialect. The rest is guessed, and corrected when the server objects. */
  readonly dialect?: Partial<Dialect> | undefined
}

/** A vendor that speaks Chat Completions, as a provider with a `layer` of its own. */
export const preset = (vendor: Vendor & Pick<Options, "dialect">): Provider<Options> => ({
  ...vendor,
  layer: (options) => {
    const protocol: Protocol = {
      path: "/chat/completions",
      headers: (key) => (key === undefined ? {} : { authorization: `Bearer ${key}` }),
      encoder: (model, id) => encoder(model, id, options, { ...guess(model), ...vendor.dialect, ...options.dialect }),
      decoder
    }
    return httpModel.layer(vendor, protocol, options)
  }
})

const openai = preset({
  name: "openai",
  baseUrl: "https://api.openai.com/v1",
  keyVariables: ["OPENAI_API_KEY"],
  defaultModel: "gpt-5-mini"
})

/** A model at OpenAI or, given a `baseUrl`, on any Chat Completions server. */
export const layer = (options: Options): Layer.Layer<Model, ConfigurationError> =>
  openai.layer(
    // OpenAI takes the newer name for every model. Other servers may ignore it without a word.
    (options.baseUrl ?? openai.baseUrl).startsWith(openai.baseUrl)
      ? { ...options, dialect: { maxTokensParameter: "max_completion_tokens", ...options.dialect } }
      : options
  )

/** The `openai` row of the `Providers` table. */
export const provider: Provider<Options> = { ...openai, layer }
