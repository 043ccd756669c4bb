/** Writes Chat Completions requests, encoding each message and each list of tools once. */
import { byIdentity } from "../../core/byIdentity.ts"
import { incremental } from "../../core/incremental.ts"
import type { AssistantMessage, Message, ToolMessage } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/wireName.ts"
import type { ProviderOptions } from "../Provider.ts"
import { EMPTY, isBlank, parametersOf } from "../wire/content.ts"
import { GrowingBytes } from "../wire/GrowingBytes.ts"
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

/** A history so far. */
interface Written {
  /** Each message's JSON, after a comma: first those that earlier requests had, and then the new ones. */
  readonly bytes: GrowingBytes
  json: string
  /** Our ids that go out as the provider's. One that is taken already stays ours. */
  readonly renamed: Map<string, string>
  readonly taken: Set<string>
  previous: Message["role"] | undefined
  /** What is attached to the last results, and has yet to follow them. */
  media: Array<string>
}

/** Writes histories for the model `id`. A message's JSON depends only on those before it, so prefixes stay stable. */
const historyEncoder = (id: string, dialect: Dialect) => {
  const assistant = byIdentity((message: AssistantMessage) => ({
    wanted: message.model === id ? callsWithOwnId(message) : [],
    ids: "",
    json: ""
  }))

  const push = (out: Written, role: Message["role"], json: string) => {
    const { previous } = out
    if (dialect.alternate) {
      if (role === "user" && (previous === "user" || previous === "tool")) out.json += `,${filler("assistant")}`
      if (role === "assistant" && (previous === undefined || previous === "assistant")) out.json += `,${filler("user")}`
    }
    out.json += `,${json}`
    out.previous = role
  }

  const pushMedia = (out: Written) => {
    if (out.media.length === 0) return out
    push(out, "user", `{"role":"user","content":[${out.media.join(",")}]}`)
    out.media = []
    return out
  }

  const pushAssistant = (out: Written, message: AssistantMessage) => {
    const cached = assistant(message)
    let ids = ""
    for (const { id: ours, providerId = ours } of cached.wanted) {
      if (out.taken.has(providerId)) continue
      out.taken.add(providerId)
      out.renamed.set(ours, providerId)
      ids += ours
    }
    if (cached.json === "" || cached.ids !== ids) {
      cached.json = encodeAssistant(
        message,
        message.model === id,
        dialect,
        (call) => out.renamed.get(call.id) ?? call.id
      )
      cached.ids = ids
    }
    push(out, "assistant", cached.json)
  }

  const pushResult = (out: Written, message: ToolMessage) => {
    const cached = result(message)
    const callId = out.renamed.get(message.callId) ?? message.callId
    if (cached.id !== callId) Object.assign(cached, { id: callId }, encodeResult(message, callId))
    push(out, "tool", cached.json)
    if (cached.media !== "") out.media.push(cached.media)
  }

  const written = incremental<Message, Written>({
    start: () => ({
      bytes: new GrowingBytes(),
      json: "",
      renamed: new Map(),
      taken: new Set(),
      previous: undefined,
      media: []
    }),
    add: (out, message) => {
      if (message.role === "tool") pushResult(out, message)
      else if (message.role === "user") push(pushMedia(out), "user", user(message))
      else pushAssistant(pushMedia(out), message)
    }
  })

  return (messages: ReadonlyArray<Message>) => {
    const out = written(messages)
    const bytes = out.bytes.add(out.json)
    out.json = ""
    // The last media go on a copy, since a longer history may have more results before them.
    return { bytes, rest: out.media.length === 0 ? "" : pushMedia({ ...out }).json }
  }
}

/** `changed` names the parts of the dialect that a server has corrected already. */
export const encoder = (
  model: string,
  id: string,
  options: ProviderOptions,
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
      const system = isBlank(request.system) ? "" : stringify({ role: "system", content: request.system })
      const { bytes, rest } = history(wellFormed(request.messages))
      const tools = hasTools ? `,"tools":${encodeTools(request.tools)}` : ""
      const head = Buffer.from(`${settings.slice(0, -1)}${tools},"messages":[${system}`)
      return Buffer.concat([head, system === "" ? bytes.subarray(1) : bytes, Buffer.from(`${rest}]}`)])
    },
    adapt: (complaint, request) => {
      const change = remedy(dialect, complaint, (request.maxTokens ?? options.maxTokens) !== undefined)
      const [name] = Object.keys(change ?? {})
      if (name === undefined || changed.includes(name)) return undefined
      return encoder(model, id, options, { ...dialect, ...change }, [...changed, name])
    }
  }
}
