/** Writes Anthropic Messages requests, encoding each message and each list of tools once. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { AssistantMessage, Message, Part } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/text/wireName.ts"
import { EMPTY, isBlank, isUrl, mention, parametersOf, sendable } from "../wire/content.ts"
import { argumentsText, fields, stringify } from "../wire/json.ts"
import type { Addressee, Protocol } from "../wire/Protocol.ts"
import { decoder } from "./decoder.ts"
import { adapted, type Dialect, guess, settingsOf } from "./settings.ts"

const EMPTY_BLOCK = stringify({ type: "text", text: EMPTY })

/** Puts a cache breakpoint on the last of some comma-separated objects. */
const withBreakpoint = (objects: string) => `${objects.slice(0, -1)},"cache_control":{"type":"ephemeral"}}`

const encodeTools = byIdentity((tools: ModelRequest["tools"]) =>
  withBreakpoint(
    tools
      .map((tool) =>
        stringify({ name: wireName(tool.name), description: tool.description ?? "", input_schema: parametersOf(tool) })
      )
      .join(",")
  )
)

const encodePart = (part: Part) => {
  if (part.type === "text") return { type: "text", text: part.text }
  const source = isUrl(part.data)
    ? { type: "url", url: part.data }
    : { type: "base64", media_type: part.mediaType, data: part.data }
  return part.type === "image" ? { type: "image", source } : { type: "document", source, title: part.name || undefined }
}

const assistantBlocks = (message: AssistantMessage, own: boolean) => {
  const blocks = message.content.flatMap((part) => {
    if (part.type === "text") return isBlank(part.text) ? [] : [stringify(encodePart(part))]
    if (part.type === "tool_call") {
      const call = stringify({ type: "tool_use", id: part.id, name: wireName(part.name) })
      return [`${call.slice(0, -1)},"input":${argumentsText(part.arguments)}}`]
    }
    const { redacted, signature } = fields(own ? part.opaque : undefined)
    if (redacted !== undefined) return [stringify({ type: "redacted_thinking", data: redacted })]
    return signature === undefined ? [] : [stringify({ type: "thinking", thinking: part.text, signature })]
  })
  // A message may be neither empty nor end in thinking.
  const last = blocks.at(-1)
  if (last === undefined || /^\{"type":"(redacted_)?thinking"/.test(last)) blocks.push(EMPTY_BLOCK)
  return blocks.join(",")
}

const blocksOf = (message: Message, id: string): string => {
  if (message.role === "assistant") return assistantBlocks(message, message.model === id)
  if (message.role === "user") return stringify(sendable(message.content).map(encodePart)).slice(1, -1)
  // The result of a failure may hold only text.
  const parts = sendable(message.content).map((part) =>
    encodePart(part.type === "text" || message.status === "ok" ? part : { type: "text", text: mention(part) })
  )
  return stringify({
    type: "tool_result",
    tool_use_id: message.callId,
    content: parts.length === 1 ? (parts[0]?.text ?? parts) : parts,
    ...(message.status !== "ok" && { is_error: true })
  })
}

export const messagesApi = (to: Addressee, dialect: Dialect = guess(to.model)): Protocol => {
  const blocks = byIdentity((message: Message) => blocksOf(message, to.id))

  /** Roles alternate and start with the user's, so neighbours of one role share a message. */
  const history = (messages: ReadonlyArray<Message>) => {
    const runs: Array<{ readonly role: string; blocks: string }> = []
    if (messages[0]?.role !== "user") runs.push({ role: "user", blocks: EMPTY_BLOCK })
    const end = messages.findLastIndex((message) => message.role !== "user" || !message.transient) + 1
    const add = (message: Message) => {
      const role = message.role === "assistant" ? "assistant" : "user"
      const last = runs.at(-1)
      if (last?.role === role) last.blocks += `,${blocks(message)}`
      else runs.push({ role, blocks: blocks(message) })
    }
    messages.slice(0, end).forEach(add)
    // The last breakpoint writes the cache. The one before reads the previous request's, however many blocks back.
    for (const run of runs.slice(-4)) if (run.role === "user") run.blocks = withBreakpoint(run.blocks)
    messages.slice(end).forEach(add)
    return runs.map((run) => `{"role":"${run.role}","content":[${run.blocks}]}`).join(",")
  }

  return {
    path: "/messages",
    decoder,
    encode: (request) => {
      const { messages, system, tools } = request
      return Buffer.from(
        stringify(settingsOf(request, to, dialect)).slice(0, -1) +
          (tools.length > 0 ? `,"tools":[${encodeTools(tools)}]` : "") +
          (isBlank(system) ? "" : `,"system":[${withBreakpoint(stringify({ type: "text", text: system }))}]`) +
          `,"messages":[${history(messages)}]}`
      )
    },
    adapt: (complaint, request) => {
      const next = adapted(dialect, complaint, request)
      return next && messagesApi(to, next)
    }
  }
}
