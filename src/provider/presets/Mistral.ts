import { chatProvider } from "../chat/provider.ts"

/**
 * The provider for Mistral, which reports usage unasked. `Mistral.layer({ model })` provides a `Model`, and finds its
 * key in `MISTRAL_API_KEY`.
 */
export const Mistral = chatProvider({
  name: "mistral",
  baseUrl: "https://api.mistral.ai/v1",
  keyVariables: ["MISTRAL_API_KEY"],
  defaultModel: "mistral-small-latest",
  dialect: { streamOptions: false, alternate: true }
})
