/** The Chat Completions protocol, which most servers speak. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import { chatProvider, type Options } from "./chat/provider.ts"
import { OpenAiChat } from "./presets/OpenAi.ts"
import type { ApiKey, Provider, Vendor } from "./Provider.ts"

export type { Options }

/** Makes a `Provider`, with a `layer` of its own, for a vendor that speaks Chat Completions. */
export const preset = (vendor: Vendor & Pick<Options, "dialect">): Provider<Options<ApiKey>> => chatProvider(vendor)

/**
 * Provides a `Model` from OpenAI or, given a `baseUrl`, from any Chat Completions server. If the server says that the
 * model needs the Responses API, its requests move there.
 *
 * @example
 * const model = ChatCompletions.layer({ model: "qwen3", baseUrl: "http://localhost:8080/v1" })
 */
export const layer = (options: Options<ApiKey>): Layer.Layer<Model, ConfigurationError> => OpenAiChat.layer(options)

/** OpenAI over Chat Completions as a `Provider`: its address, key variable, default model and `layer`. */
export const provider: Provider<Options<ApiKey>> = OpenAiChat
