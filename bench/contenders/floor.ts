/** The least that a client can do: a loop on `node:http` with keep-alive, which checks and stores nothing. */
import { Agent, request } from "node:http"
import type { Open } from "../Contender.ts"
import { API_KEY, MODEL, SYSTEM, TOOL } from "../mock/script.ts"

interface Call {
  readonly id: string
  readonly function: { readonly arguments: string }
}

interface Delta {
  readonly content?: string
  /** The mock sends each call whole. */
  readonly tool_calls?: ReadonlyArray<Call>
}

const tools = [{ type: "function", function: TOOL }]
const options = {
  method: "POST",
  agent: new Agent({ keepAlive: true, maxFreeSockets: 1024 }),
  headers: { authorization: `Bearer ${API_KEY}`, "content-type": "application/json" }
}

const complete = (url: string, messages: ReadonlyArray<object>, onDelta: (delta: Delta) => void) =>
  new Promise((resolve, reject) => {
    const outgoing = request(url, options, (response) => {
      if (response.statusCode !== 200) reject(new Error(`The model answered with status ${response.statusCode}.`))
      let unfinished = ""
      response.setEncoding("utf8").on("error", reject).on("end", resolve)
      response.on("data", (text: string) => {
        const lines = (unfinished + text).split("\n")
        unfinished = lines.pop()!
        for (const line of lines) {
          if (line.startsWith("data: {")) onDelta(JSON.parse(line.slice("data: ".length)).choices[0]?.delta ?? {})
        }
      })
    })
    outgoing.on("error", reject).end(JSON.stringify({ model: MODEL, stream: true, messages, tools }))
  })

export const open: Open = ({ baseUrl }, add) => ({
  session: (history) => {
    const messages: Array<object> = [{ role: "system", content: SYSTEM }, ...history]
    return async (prompt, onText) => {
      messages.push({ role: "user", content: prompt })
      while (true) {
        let content = ""
        const calls: Array<Call> = []
        await complete(`${baseUrl}/chat/completions`, messages, (delta) => {
          if (delta.tool_calls) calls.push(...delta.tool_calls)
          if (!delta.content) return
          content += delta.content
          onText(delta.content)
        })
        messages.push({ role: "assistant", content, tool_calls: calls.length > 0 ? calls : undefined })
        if (calls.length === 0) return
        for (const call of calls) {
          const sum = add(JSON.parse(call.function.arguments))
          messages.push({ role: "tool", tool_call_id: call.id, content: String(sum) })
        }
      }
    }
  }
})
