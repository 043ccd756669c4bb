import { chatProvider } from "../chat/provider.ts"

/** Google's models, through their Chat Completions endpoint. */
export const Gemini = chatProvider({
  name: "gemini",
  baseUrl: "https://generativelanguage.googleapis.com/v1beta/openai",
  keyVariables: ["GEMINI_API_KEY", "GOOGLE_API_KEY"],
  defaultModel: "gemini-flash-latest",
  dialect: { signedCalls: true }
})
