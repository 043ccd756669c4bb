/** Writes Chat Completions requests, encoding each message and each list of tools once. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import { incremental } from "../../core/data/incremental.ts"
import type { AssistantMessage, Message, ToolMessage, UserMessage } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/text/wireName.ts"
import { responses } from "../responses/encoder.ts"
import { EMPTY, isBlank, parametersOf } from "../wire/content.ts"
import { GrowingBytes } from "../wire/GrowingBytes.ts"
import { stringify } from "../wire/json.ts"
import { openAiFormat } from "../wire/output.ts"
import type { Addressee, Protocol } from "../wire/Protocol.ts"
import { decoder } from "./decoder.ts"
import { type Dialect, effortFields, remedy } from "./Dialect.ts"
import { callsWithOwnId, encodeAssistant, encodeResult, encodeUser } from "./message.ts"

const encodeTools = byIdentity((tools: ModelRequest["tools"]) =>
  stringify(
    tools.map((tool) => ({
      type: "function",
      function: { name: wireName(tool.name), description: tool.description ?? "", parameters: parametersOf(tool) }
    }))
  )
)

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
  const user = byIdentity((message: UserMessage) => encodeUser(message, dialect))
  const result = byIdentity((message: ToolMessage) => ({
    id: message.callId,
    ...encodeResult(message, message.callId, dialect)
  }))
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
    if (cached.id !== callId) Object.assign(cached, { id: callId }, encodeResult(message, callId, dialect))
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

const CACHE_MARK = { cache_control: { type: "ephemeral" } }

/** Puts a cache mark on the last part of the last message. */
const withCacheMark = (body: Buffer) =>
  Buffer.concat([body.subarray(0, -"}]}]}".length), Buffer.from(`,${stringify(CACHE_MARK).slice(1)}]}]}`)])

const encodeSystem = (text: string, { cacheControl }: Dialect) =>
  isBlank(text)
    ? ""
    : stringify({ role: "system", content: cacheControl ? [{ type: "text", text, ...CACHE_MARK }] : text })

/** OpenAI's newer models call tools while they reason only on the Responses API, and say so. */
const needsResponses = (complaint: string) =>
  /(use|only supported in)( the)? (\S*\/responses|responses api)/i.test(complaint)

/** `changed` names the parts of the dialect that a server has corrected already. */
export const chatCompletions = (to: Addressee, dialect: Dialect, changed: ReadonlyArray<string> = []): Protocol => {
  const history = historyEncoder(to.id, dialect)
  return {
    path: "/chat/completions",
    decoder,
    encode: ({ effort, maxTokens, messages, output, system, temperature, toolChoice, tools }) => {
      const hasTools = tools.length > 0
      const takesFormat = dialect.structuredOutput === "always" || (dialect.structuredOutput !== "never" && !hasTools)
      const format = takesFormat ? openAiFormat(output) : undefined
      const settings = stringify({
        ...(dialect.streamOptions && { stream_options: { include_usage: true } }),
        ...(format && { response_format: { type: "json_schema", json_schema: format } }),
        ...to.body,
        model: to.model,
        stream: true,
        ...(maxTokens !== undefined && { [dialect.maxTokensParameter]: maxTokens }),
        ...(temperature !== undefined && { temperature }),
        ...(effort !== undefined && effortFields(dialect, effort)),
        ...(hasTools && toolChoice !== undefined && { tool_choice: toolChoice })
      })
      const first = encodeSystem(system, dialect)
      const { bytes, rest } = history(messages)
      const head = `${settings.slice(0, -1)}${hasTools ? `,"tools":${encodeTools(tools)}` : ""},"messages":[${first}`
      const body = Buffer.concat([
        Buffer.from(head),
        first === "" ? bytes.subarray(1) : bytes,
        Buffer.from(`${rest}]}`)
      ])
      return dialect.cacheControl ? withCacheMark(body) : body
    },
    adapt: (complaint, request) => {
      if (needsResponses(complaint)) return responses(to)
      const change = remedy(dialect, complaint, request.maxTokens !== undefined)
      const [name] = Object.keys(change ?? {})
      if (name === undefined || changed.includes(name)) return undefined
      return chatCompletions(to, { ...dialect, ...change }, [...changed, name])
    }
  }
}
