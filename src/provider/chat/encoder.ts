/** Writes Chat Completions requests, encoding each message and each list of tools once. */
import { byIdentity } from "../../core/byIdentity.ts"
import type { AssistantMessage, Message, ToolCallPart, ToolMessage } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/wireName.ts"
import type { ModelOptions } from "../Provider.ts"
import { EMPTY, isBlank, parametersOf } from "../wire/content.ts"
import { wellFormed } from "../wire/history.ts"
import { stringify } from "../wire/json.ts"
import type { Encoder } from "../wire/Protocol.ts"
import { type Dialect, remedy } from "./Dialect.ts"
import { callsWithOwnId, encodeAssistant, encodeResult, encodeUser } from "./message.ts"

const encodeTools = byIdentity((tools: ModelRequest["tools"]) =>
  stringify(
    tools.map((tool) => ({
      type: "function",
      function: { name: wireName(tool.name), description: tool.description ?? "", parameters: parametersOf(tool) }
    }))
  )
)

const user = byIdentity(encodeUser)
const result = byIdentity((message: ToolMessage) => ({ id: message.callId, ...encodeResult(message, message.callId) }))

/** Stands between two messages that a server won't have side by side. Merging them would change one already sent. */
const filler = (role: "user" | "assistant") => stringify({ role, content: EMPTY })

/** Writes histories for the model `id`. A message's JSON depends only on those before it, so prefixes stay stable. */
const historyEncoder = (id: string, dialect: Dialect) => {
  const assistant = byIdentity((message: AssistantMessage) => ({
    wanted: message.model === id ? callsWithOwnId(message) : [],
    ids: "",
    json: ""
  }))

  return (messages: ReadonlyArray<Message>, out: Array<string>) => {
    /** Our ids that go out as the provider's. One that is taken already stays ours. */
    const renamed = new Map<string, string>()
    const taken = new Set<string>()
    const idOf = (call: ToolCallPart) => renamed.get(call.id) ?? call.id
    let previous: Message["role"] | undefined
    let media: Array<string> = []

    const push = (role: Message["role"], json: string) => {
      if (dialect.alternate) {
        if (role === "user" && (previous === "user" || previous === "tool")) out.push(filler("assistant"))
        if (role === "assistant" && (previous === undefined || previous === "assistant")) out.push(filler("user"))
      }
      out.push(json)
      previous = role
    }

    const pushMedia = () => {
      if (media.length === 0) return
      push("user", `{"role":"user","content":[${media.join(",")}]}`)
      media = []
    }

    const pushAssistant = (message: AssistantMessage) => {
      const cached = assistant(message)
      let ids = ""
      for (const { id: ours, providerId = ours } of cached.wanted) {
        if (taken.has(providerId)) continue
        taken.add(providerId)
        renamed.set(ours, providerId)
        ids += ours
      }
      if (cached.json === "" || cached.ids !== ids) {
        cached.json = encodeAssistant(message, message.model === id, dialect, idOf)
        cached.ids = ids
      }
      push("assistant", cached.json)
    }

    const pushResult = (message: ToolMessage) => {
      const cached = result(message)
      const callId = renamed.get(message.callId) ?? message.callId
      if (cached.id !== callId) Object.assign(cached, { id: callId }, encodeResult(message, callId))
      push("tool", cached.json)
      if (cached.media !== "") media.push(cached.media)
    }

    for (const message of messages) {
      if (message.role === "tool") {
        pushResult(message)
        continue
      }
      pushMedia()
      if (message.role === "user") push("user", user(message))
      else pushAssistant(message)
    }
    pushMedia()
  }
}

/** `changed` names the parts of the dialect that a server has corrected already. */
export const encoder = (
  model: string,
  id: string,
  options: ModelOptions,
  dialect: Dialect,
  changed: ReadonlyArray<string> = []
): Encoder => {
  const history = historyEncoder(id, dialect)
  return {
    body: (request) => {
      const limit = request.maxTokens ?? options.maxTokens
      const hasTools = request.tools.length > 0
      const settings = stringify({
        ...(dialect.streamOptions && { stream_options: { include_usage: true } }),
        ...options.body,
        model,
        stream: true,
        ...(limit !== undefined && { [dialect.maxTokensParameter]: limit }),
        ...(request.temperature !== undefined && { temperature: request.temperature }),
        ...(hasTools && request.toolChoice !== undefined && { tool_choice: request.toolChoice })
      })
      const messages = isBlank(request.system) ? [] : [stringify({ role: "system", content: request.system })]
      history(wellFormed(request.messages), messages)
      const tools = hasTools ? `,"tools":${encodeTools(request.tools)}` : ""
      return `${settings.slice(0, -1)}${tools},"messages":[${messages.join(",")}]}`
    },
    adapt: (complaint, request) => {
      const change = remedy(dialect, complaint, (request.maxTokens ?? options.maxTokens) !== undefined)
      const [name] = Object.keys(change ?? {})
      if (name === undefined || changed.includes(name)) return undefined
      return encoder(model, id, options, { ...dialect, ...change }, [...changed, name])
    }
  }
}
