import { responsesProvider } from "../responses/provider.ts"

/** The provider for xAI. `XAI.layer({ model })` provides a `Model`, and finds its key in `XAI_API_KEY`. */
export const XAI = responsesProvider({
  name: "xai",
  baseUrl: "https://api.x.ai/v1",
  keyVariables: ["XAI_API_KEY"],
  defaultModel: "grok-4.7"
})
