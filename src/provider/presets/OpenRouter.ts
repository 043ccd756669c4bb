import { chatProvider } from "../chat/provider.ts"

/** Any model that OpenRouter routes to, named as `vendor/model`. */
export const OpenRouter = chatProvider({
  name: "openrouter",
  baseUrl: "https://openrouter.ai/api/v1",
  keyVariables: ["OPENROUTER_API_KEY"],
  defaultModel: "anthropic/claude-haiku-5.5",
  dialect: { effortParameter: "reasoning" }
})
