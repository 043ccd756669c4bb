/** The Chat Completions protocol, which most servers speak. */
import type * as Layer from "effect/Layer"
import type { ConfigurationError } from "../core/Errors.ts"
import type { Model } from "../stage/Model.ts"
import { chatProvider, type Options } from "./chat/provider.ts"
import { OpenAiChat } from "./presets/OpenAi.ts"
import type { ApiKey, Provider, Vendor } from "./Provider.ts"

export type { Options }

/** A vendor that speaks Chat Completions, as a provider with a `layer` of its own. */
export const preset = (vendor: Vendor & Pick<Options, "dialect">): Provider<Options<ApiKey>> => chatProvider(vendor)

/**
 * A model at OpenAI or, given a `baseUrl`, on any Chat Completions server. If the server says that the model needs
 * the Responses API, its requests move there.
 */
export const layer = (options: Options<ApiKey>): Layer.Layer<Model, ConfigurationError> => OpenAiChat.layer(options)

/** OpenAI over Chat Completions, as a provider. */
export const provider: Provider<Options<ApiKey>> = OpenAiChat
