import { chatProvider } from "../chat/provider.ts"

/**
 * The provider for DeepSeek. `DeepSeek.layer({ model })` provides a `Model`, and finds its key in `DEEPSEEK_API_KEY`.
 */
export const DeepSeek = chatProvider({
  name: "deepseek",
  baseUrl: "https://api.deepseek.com/v1",
  keyVariables: ["DEEPSEEK_API_KEY"],
  defaultModel: "deepseek-flash",
  dialect: { effortParameter: "thinking", structuredOutput: "never" }
})
