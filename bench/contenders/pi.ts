/** The pi agent core, with no hooks and no store. Its telemetry is off unless a program supplies an exporter. */
import { Agent, type AgentMessage, type AgentTool } from "@earendil-works/pi-agent-core"
import { createModels, createProvider, type Model } from "@earendil-works/pi-ai"
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy"
import type { Add, History, Open } from "../Contender.ts"
import { API_KEY, CONTEXT_TOKENS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"

const PROVIDER = "loopback"
const API = "openai-completions"
const NONE = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 }

const messageOf = ({ role, content: text }: History[number]): AgentMessage => {
  const said = { content: [{ type: "text" as const, text }], timestamp: Date.now() }
  if (role === "user") return { role, ...said }
  const usage = { ...NONE, totalTokens: 0, cost: { ...NONE, total: 0 } }
  return { role, ...said, api: API, provider: PROVIDER, model: MODEL, stopReason: "stop", usage }
}

export const open: Open = ({ baseUrl }, add) => {
  const model: Model<typeof API> = {
    api: API,
    provider: PROVIDER,
    id: MODEL,
    name: MODEL,
    baseUrl,
    input: ["text"],
    reasoning: false,
    contextWindow: CONTEXT_TOKENS,
    maxTokens: 32_000,
    cost: NONE
  }
  const registry = createModels()
  registry.setProvider(
    createProvider({
      id: PROVIDER,
      baseUrl,
      api: openAICompletionsApi(),
      models: [model],
      auth: { apiKey: { name: PROVIDER, resolve: async () => ({ auth: { apiKey: API_KEY } }) } }
    })
  )
  const tool: AgentTool = {
    ...TOOL,
    label: TOOL.name,
    // pi has validated the arguments against the tool's parameters.
    execute: async (_callId, operands) => {
      const sum = add(operands as Parameters<Add>[0])
      return { content: [{ type: "text", text: String(sum) }], details: {} }
    }
  }

  return {
    session: (history) => {
      const agent = new Agent({
        initialState: { model, systemPrompt: SYSTEM, tools: [tool], messages: history.map(messageOf) },
        streamFn: registry.streamSimple.bind(registry)
      })
      return async (prompt, onText) => {
        const stopListening = agent.subscribe((event) => {
          const update = event.type === "message_update" ? event.assistantMessageEvent : undefined
          if (update?.type === "text_delta") onText(update.delta)
        })
        await agent.prompt(prompt)
        stopListening()
        if (agent.state.errorMessage !== undefined) throw new Error(agent.state.errorMessage)
      }
    }
  }
}
