/** Vercel's AI SDK, with no hooks and no store. A session is an array of messages. */
import { createOpenAICompatible } from "@ai-sdk/openai-compatible"
import { isStepCount, type ModelMessage, tool, ToolLoopAgent } from "ai"
import type { Open } from "../Contender.ts"
import { API_KEY, MAX_STEPS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"
import { Operands } from "./operands.ts"

export const open: Open = ({ baseUrl }, add) => {
  const provider = createOpenAICompatible({ name: "loopback", baseURL: baseUrl, apiKey: API_KEY })
  const adding = tool({ description: TOOL.description, inputSchema: Operands, execute: add })
  const agent = new ToolLoopAgent({
    instructions: SYSTEM,
    model: provider.chatModel(MODEL),
    tools: { [TOOL.name]: adding },
    telemetry: { isEnabled: false },
    stopWhen: isStepCount(MAX_STEPS)
  })
  return {
    session: (history) => {
      const messages: Array<ModelMessage> = [...history]
      return async (content, onText) => {
        messages.push({ role: "user", content })
        const turn = await agent.stream({ messages })
        for await (const delta of turn.textStream) onText(delta)
        for (const message of await turn.responseMessages) messages.push(message)
      }
    }
  }
}
