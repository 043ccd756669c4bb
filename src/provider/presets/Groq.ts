import { chatProvider } from "../chat/provider.ts"

/** The provider for Groq. `Groq.layer({ model })` provides a `Model`, and finds its key in `GROQ_API_KEY`. */
export const Groq = chatProvider({
  name: "groq",
  baseUrl: "https://api.groq.com/openai/v1",
  keyVariables: ["GROQ_API_KEY"],
  defaultModel: "openai/gpt-oss-120b",
  dialect: { maxTokensParameter: "max_completion_tokens" }
})
