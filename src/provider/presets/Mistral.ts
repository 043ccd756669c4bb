import { chatProvider } from "../chat/provider.ts"

/** Mistral's models. They report usage unasked. */
export const Mistral = chatProvider({
  name: "mistral",
  baseUrl: "https://api.mistral.ai/v1",
  keyVariables: ["MISTRAL_API_KEY"],
  defaultModel: "mistral-small-latest",
  dialect: { streamOptions: false, alternate: true }
})
