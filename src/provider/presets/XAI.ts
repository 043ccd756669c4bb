import { responsesProvider } from "../responses/provider.ts"

/** xAI's models. */
export const XAI = responsesProvider({
  name: "xai",
  baseUrl: "https://api.x.ai/v1",
  keyVariables: ["XAI_API_KEY"],
  defaultModel: "grok-4.7"
})
