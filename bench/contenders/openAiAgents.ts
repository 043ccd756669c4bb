/** The OpenAI Agents SDK on Chat Completions, with no hooks, store or tracing. A session is the last run's history. */
import * as Sdk from "@openai/agents"
import type { Open } from "../Contender.ts"
import { API_KEY, MAX_STEPS, MODEL, SYSTEM, TOOL } from "../mock/script.ts"
import { Operands } from "./operands.ts"

export const open: Open = ({ baseUrl }, add) => {
  Sdk.setTraceProcessors([])
  Sdk.setTracingDisabled(true)
  const modelProvider = new Sdk.OpenAIProvider({ apiKey: API_KEY, baseURL: baseUrl, useResponses: false })
  const runner = new Sdk.Runner({ modelProvider, tracingDisabled: true })
  const adding = Sdk.tool({ ...TOOL, parameters: Operands, execute: add })
  const agent = new Sdk.Agent({ name: "adder", instructions: SYSTEM, model: MODEL, tools: [adding] })
  return {
    session: (history) => {
      let held: Array<Sdk.AgentInputItem> = history.map(({ role, content }) => Sdk[role](content))
      return async (prompt, onText) => {
        const turn = await runner.run(agent, held.concat(Sdk.user(prompt)), { maxTurns: MAX_STEPS, stream: true })
        for await (const event of turn) {
          const data = event.type === "raw_model_stream_event" ? event.data : undefined
          if (data?.type === "output_text_delta") onText(data.delta)
        }
        await turn.completed
        held = turn.history
      }
    }
  }
}
