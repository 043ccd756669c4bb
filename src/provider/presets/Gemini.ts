import { chatProvider } from "../chat/provider.ts"

/**
 * The provider for Google's models, through their Chat Completions endpoint. `Gemini.layer({ model })` provides a
 * `Model`, and finds its key in `GEMINI_API_KEY` or `GOOGLE_API_KEY`.
 */
export const Gemini = chatProvider({
  name: "gemini",
  baseUrl: "https://generativelanguage.googleapis.com/v1beta/openai",
  keyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
  defaultModel: "gemini-flash-latest",
  dialect: { signedCalls: true }
})
