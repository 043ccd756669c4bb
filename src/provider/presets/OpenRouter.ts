import { preset } from "../ChatCompletions.ts"

/** Any model that OpenRouter routes to, named as `vendor/model`. */
export const OpenRouter = preset({
  name: "openrouter",
  baseUrl: "https://openrouter.ai/api/v1",
  keyVariables: ["OPENROUTER_API_KEY"],
  defaultModel: "anthropic/claude-haiku-4.5"
})
