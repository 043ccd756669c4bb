/** The Responses protocol: OpenAI's current one, which Azure, xAI and several local servers speak too. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import { responsesProvider } from "./responses/provider.ts"
import { OPENAI } from "./presets/OpenAi.ts"
import type { ApiKey, ProviderOptions } from "./Provider.ts"

/** A model at OpenAI or, given a `baseUrl`, on any Responses server. The server is asked to store nothing. */
export const layer = (options: ProviderOptions<ApiKey>): Layer.Layer<Model, ConfigurationError> =>
  responsesProvider({ ...OPENAI, name: "responses" }).layer(options)
