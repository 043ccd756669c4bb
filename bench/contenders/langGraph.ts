/** LangChain's `createAgent`, which is a LangGraph, with no hooks. It checkpoints to SQLite at its default durability. */
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite"
import { ChatOpenAI } from "@langchain/openai"
import { createAgent, tool } from "langchain"
import { strictEqual } from "node:assert"
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import type { Open } from "../Contender.ts"
import { API_KEY, MAX_STEPS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"
import { Operands } from "./operands.ts"

export const open: Open = ({ baseUrl, folder }, add) => {
  const checkpointer = SqliteSaver.fromConnString(join(folder, "langgraph.db"))
  const configuration = { baseURL: baseUrl }
  const model = new ChatOpenAI({ apiKey: API_KEY, configuration, model: MODEL, useResponsesApi: false })
  const adding = tool(add, { name: TOOL.name, description: TOOL.description, schema: Operands })
  const agent = createAgent({ checkpointer, model, systemPrompt: SYSTEM, tools: [adding] })
  const threads: Array<{ readonly thread_id: string }> = []
  return {
    session: async (history) => {
      const configurable = { thread_id: randomUUID() }
      threads.push(configurable)
      if (history.length > 0) await agent.graph.updateState({ configurable }, { messages: history })
      return async (content, onText) => {
        const turn = await agent.stream(
          { messages: [{ role: "user", content }] },
          { configurable, recursionLimit: 2 * MAX_STEPS, streamMode: "messages" }
        )
        for await (const [{ content: delta, type }] of turn) {
          if (type === "ai" && typeof delta === "string" && delta !== "") onText(delta)
        }
      }
    },
    check: async ({ given, toolCalls, turns }) => {
      let stored = 0
      for (const configurable of threads) {
        const messages = (await checkpointer.get({ configurable }))?.channel_values.messages
        if (Array.isArray(messages)) stored += messages.length
      }
      strictEqual(stored, given + 2 * (turns + toolCalls), "Some messages were not stored.")
    },
    close: () => void checkpointer.db.close()
  }
}
