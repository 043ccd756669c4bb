import { chatProvider } from "../chat/provider.ts"

/**
 * The provider for OpenRouter. `OpenRouter.layer({ model: "vendor/model" })` provides a `Model`, and finds its key in
 * `OPENROUTER_API_KEY`.
 */
export const OpenRouter = chatProvider({
  name: "openrouter",
  baseUrl: "https://openrouter.ai/api/v1",
  keyVariables: ["OPENROUTER_API_KEY"],
  defaultModel: "anthropic/claude-haiku-5.5",
  dialect: { effortParameter: "reasoning" }
})
