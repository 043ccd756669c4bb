import { chatProvider } from "../chat/provider.ts"

/** DeepSeek's models. */
export const DeepSeek = chatProvider({
  name: "deepseek",
  baseUrl: "https://api.deepseek.com/v1",
  keyVariables: ["DEEPSEEK_API_KEY"],
  defaultModel: "deepseek-flash",
  dialect: { effortParameter: "thinking", structuredOutput: "never" }
})
