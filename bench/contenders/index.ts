/** Every runtime that is measured. Each is imported only by the process that measures it. */
import type { Open } from "../Contender.ts"

type Table = Readonly<Record<string, () => Promise<Open>>>

/** How many middleware are added to find the cost of one, which is too small to measure alone. */
export const MIDDLEWARE = 500

/** The runtimes that a user might pick instead. Their packages are in this folder's own package.json. */
export const peers: Table = {
  pi: async () => (await import("./pi.ts")).open,
  "ai-sdk": async () => (await import("./aiSdk.ts")).open,
  "openai-agents": async () => (await import("./openAiAgents.ts")).open,
  langgraph: async () => (await import("./langGraph.ts")).open,
  mastra: async () => (await import("./mastra.ts")).open
}

export const contenders: Table = {
  floor: async () => (await import("./floor.ts")).open,
  ...peers,
  "capstan-memory": async () => (await import("./capstan.ts")).inMemory(),
  "capstan-sqlite": async () => (await import("./capstan.ts")).onSqlite,
  "capstan-around-model": async () => (await import("./capstan.ts")).inMemory({ model: MIDDLEWARE }),
  "capstan-around-tool": async () => (await import("./capstan.ts")).inMemory({ tool: MIDDLEWARE })
}
