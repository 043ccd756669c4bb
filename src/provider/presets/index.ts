/** Each preset listed here is exported, and is a row of the `Providers` table. */
export { Azure } from "./Azure.ts"
export { DeepSeek } from "./DeepSeek.ts"
export { Gemini } from "./Gemini.ts"
export { Groq } from "./Groq.ts"
export { Mistral } from "./Mistral.ts"
export { Ollama } from "./Ollama.ts"
export { OpenRouter } from "./OpenRouter.ts"
export { XAI } from "./XAI.ts"
