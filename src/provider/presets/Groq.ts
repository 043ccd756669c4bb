import { chatProvider } from "../chat/provider.ts"

/** The models that Groq hosts. */
export const Groq = chatProvider({
  name: "groq",
  baseUrl: "https://api.groq.com/openai/v1",
  keyVariables: ["GROQ_API_KEY"],
  defaultModel: "openai/gpt-oss-120b",
  dialect: { maxTokensParameter: "max_completion_tokens" }
})
