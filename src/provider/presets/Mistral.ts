import { preset } from "../ChatCompletions.ts"

/** Mistral's models. They report usage unasked. */
export const Mistral = preset({
  name: "mistral",
  baseUrl: "https://api.mistral.ai/v1",
  keyVariables: ["MISTRAL_API_KEY"],
  defaultModel: "mistral-small-latest",
  dialect: { streamOptions: false, alternate: true }
})
