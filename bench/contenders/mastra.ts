/** Mastra, with no hooks. Its memory is a LibSQL file, recalls the whole session, and makes no titles or embeddings. */
import { Agent } from "@mastra/core/agent"
import { createTool } from "@mastra/core/tools"
import { LibSQLStore } from "@mastra/libsql"
import { Memory } from "@mastra/memory"
import { strictEqual } from "node:assert"
import { randomUUID } from "node:crypto"
import { join } from "node:path"
import type { Open } from "../Contender.ts"
import { API_KEY, MAX_STEPS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"
import { Operands } from "./operands.ts"

export const open: Open = ({ baseUrl, folder }, add) => {
  const storage = new LibSQLStore({ id: "store", url: `file:${join(folder, "mastra.db")}` })
  const memory = new Memory({ storage, options: { generateTitle: false, lastMessages: 5000, semanticRecall: false } })
  const adding = createTool({
    id: TOOL.name,
    description: TOOL.description,
    inputSchema: Operands,
    execute: async (operands) => add(operands)
  })
  const agent = new Agent({
    id: "adder",
    name: "adder",
    instructions: SYSTEM,
    memory,
    model: { apiKey: API_KEY, modelId: MODEL, providerId: "loopback", url: baseUrl },
    tools: { [TOOL.name]: adding }
  })
  const threads: Array<string> = []
  return {
    session: async (history) => {
      const [threadId, resourceId] = [randomUUID(), randomUUID()]
      threads.push(threadId)
      if (history.length > 0) {
        // It orders messages by their times.
        const first = Date.now() - 1000 * history.length
        await memory.createThread({ threadId, resourceId })
        await memory.saveMessages({
          messages: history.map(({ role, content: text }, at) => ({
            id: randomUUID(),
            threadId,
            resourceId,
            createdAt: new Date(first + 1000 * at),
            role,
            content: { format: 2, parts: [{ type: "text", text }] }
          }))
        })
      }
      return async (prompt, onText) => {
        const turn = await agent.stream(prompt, {
          memory: { thread: threadId, resource: resourceId },
          maxSteps: MAX_STEPS
        })
        for await (const delta of turn.textStream) onText(delta)
        if (turn.error) throw turn.error
      }
    },
    check: async ({ given, turns }) => {
      let stored = 0
      for (const threadId of threads) stored += (await memory.recall({ threadId, perPage: false })).messages.length
      // A turn's calls, results and answer are the parts of one message.
      strictEqual(stored, given + 2 * turns, "Some messages were not stored.")
    },
    close: () => storage.close()
  }
}
