import { preset } from "../ChatCompletions.ts"

/** The models of a local Ollama, which needs no key. */
export const Ollama = preset({
  name: "ollama",
  baseUrl: "http://127.0.0.1:11434/v1",
  keyVariables: [],
  defaultModel: "qwen3"
})
