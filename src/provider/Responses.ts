/** The Responses protocol: OpenAI's current one, which Azure, xAI and several local servers speak too. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import { responsesProvider } from "./responses/provider.ts"
import { OPENAI } from "./presets/OpenAi.ts"
import type { ApiKey, ProviderOptions } from "./Provider.ts"

/**
 * Provides a `Model` from OpenAI or, given a `baseUrl`, from any server with the Responses API. The server is asked to
 * store nothing.
 *
 * @example
 * const model = Responses.layer({ model: "gpt-6-luna", effort: "low" })
 */
export const layer = (options: ProviderOptions<ApiKey>): Layer.Layer<Model, ConfigurationError> =>
  responsesProvider({ ...OPENAI, name: "responses" }).layer(options)
