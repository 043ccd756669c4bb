import { preset } from "../ChatCompletions.ts"

/** DeepSeek's models. */
export const DeepSeek = preset({
  name: "deepseek",
  baseUrl: "https://api.deepseek.com/v1",
  keyVariables: ["DEEPSEEK_API_KEY"],
  defaultModel: "deepseek-chat"
})
