import { chatProvider, type Options } from "../chat/provider.ts"
import type { ApiKey, Provider, ProviderOptions, Vendor } from "../Provider.ts"
import { responsesProvider } from "../responses/provider.ts"

export const OPENAI: Vendor = {
  name: "openai",
  baseUrl: "https://api.openai.com/v1",
  keyVariables: ["OPENAI_API_KEY"],
  defaultModel: "gpt-6-luna"
}

/** OpenAI over Chat Completions, or any other server of that protocol. */
export const OpenAiChat: Provider<Options<ApiKey>> = {
  ...OPENAI,
  layer: (options) => {
    // OpenAI takes the newer name for every model. Other servers may ignore it without a word.
    const isOpenAi = (options.baseUrl ?? OPENAI.baseUrl).startsWith(OPENAI.baseUrl)
    const dialect = isOpenAi ? ({ maxTokensParameter: "max_completion_tokens" } as const) : {}
    return chatProvider({ ...OPENAI, dialect }).layer(options)
  }
}

/** Fields of a body that Responses would refuse. */
const CHAT_ONLY =
  /^(n|seed|stop|logit_bias|logprobs|\w+_penalty|response_format|verbosity|prediction|web_search_options)$/

/** The `openai` row of the `Providers` table: Responses at OpenAI itself, and Chat Completions at any base URL. */
export const OpenAi: Provider<ProviderOptions<ApiKey>> = {
  ...OPENAI,
  layer: (options) =>
    options.baseUrl === undefined && !Object.keys(options.body ?? {}).some((name) => CHAT_ONLY.test(name))
      ? responsesProvider(OPENAI).layer(options)
      : OpenAiChat.layer(options)
}
