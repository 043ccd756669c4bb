/** Writes Responses requests. They are stateless: each holds the whole history, with its reasoning encrypted. */
import { byIdentity } from "../../core/data/byIdentity.ts"
import { incremental } from "../../core/data/incremental.ts"
import type { AssistantMessage, Content, Message, Part, ReasoningPart } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { wireName } from "../../core/text/wireName.ts"
import { dataUrl, EMPTY, isBlank, isUrl, paragraphs, parametersOf, sendable, withStatus } from "../wire/content.ts"
import { GrowingBytes } from "../wire/GrowingBytes.ts"
import { argumentsText, type Fields, fields, items, stringify } from "../wire/json.ts"
import { mixesFormatWithTools, openAiFormat } from "../wire/output.ts"
import type { Addressee, Protocol } from "../wire/Protocol.ts"
import { decoder } from "./decoder.ts"

const encodeTools = byIdentity((tools: ModelRequest["tools"]) =>
  stringify(
    tools.map((tool) => ({
      type: "function",
      name: wireName(tool.name),
      description: tool.description ?? "",
      parameters: parametersOf(tool),
      // The default is strict, which would make every optional parameter required.
      strict: false
    }))
  )
)

const encodePart = (part: Part) => {
  if (part.type === "text") return { type: "input_text", text: part.text }
  if (part.type === "image") return { type: "input_image", image_url: dataUrl(part), detail: "auto" }
  if (isUrl(part.data)) return { type: "input_file", file_url: part.data }
  return { type: "input_file", filename: part.name ?? "document.pdf", file_data: dataUrl(part) }
}

const encodeContent = (content: Content) => {
  const parts = sendable(content)
  return parts.every((part) => part.type === "text") ? paragraphs(parts) : parts.map(encodePart)
}

/** An item goes back without its id, which a server would look for in a store. A bare summary is of no use to it. */
const reasoningItems = ({ opaque, text }: ReasoningPart): Array<Fields> => {
  const { encrypted, item } = fields(opaque)
  if (encrypted === undefined && item !== "content") return []
  const summary = item === "summary" ? [{ type: "summary_text", text }] : []
  const content = item === "content" ? [{ type: "reasoning_text", text }] : undefined
  return [{ type: "reasoning", summary, content, encrypted_content: encrypted }]
}

const textItem = (text: string, phase?: string) => ({
  type: "message",
  role: "assistant",
  content: [{ type: "output_text", text, annotations: [] }],
  phase
})

/** A history so far. */
interface Written {
  readonly bytes: GrowingBytes
  /** The items that are not in `bytes` yet, each after a comma. */
  json: string
  /** The id that each of our calls went out under. That is the provider's own, unless an earlier call has it. */
  readonly callIds: Map<string, string>
  readonly taken: Set<string>
}

/** `own` says that the model being asked wrote the message. */
const assistantItems = (message: AssistantMessage, own: boolean, { callIds, taken }: Written) => {
  const written = message.content.flatMap((part): Array<Fields> => {
    if (part.type === "text") return isBlank(part.text) ? [] : [textItem(part.text, own ? part.phase : undefined)]
    if (part.type === "reasoning") return own ? reasoningItems(part) : []
    const { providerId = "" } = part
    const id = own && /^[\w-]{1,64}$/.test(providerId) && !taken.has(providerId) ? providerId : part.id
    callIds.set(part.id, id)
    taken.add(id)
    return [{ type: "function_call", call_id: id, name: wireName(part.name), arguments: argumentsText(part.arguments) }]
  })
  // Reasoning must be followed by what it led to.
  return (written.at(-1)?.type ?? "reasoning") === "reasoning" ? [...written, textItem(EMPTY)] : written
}

const itemsOf = (message: Message, id: string, out: Written): ReadonlyArray<Fields> => {
  if (message.role === "assistant") return assistantItems(message, message.model === id, out)
  if (message.role === "user") return [{ role: "user", content: encodeContent(message.content) }]
  const output = encodeContent(withStatus(message))
  return [{ type: "function_call_output", call_id: out.callIds.get(message.callId), output }]
}

/** The fields of a body for Chat Completions that have another name here. */
const translated = (body: Fields) => {
  const { reasoning_effort: effort, max_completion_tokens, max_tokens = max_completion_tokens, ...rest } = body
  const reasoning = effort === undefined ? rest.reasoning : { effort, ...fields(rest.reasoning) }
  return { max_output_tokens: max_tokens, ...rest, reasoning }
}

/** The optional requests that a server has refused. */
type Lacks = ReadonlyArray<"encryption" | "summary">

const settingsOf = (request: ModelRequest, { body, model }: Addressee, lacks: Lacks) => {
  const { effort, maxTokens, output, system, temperature, toolChoice, tools } = request
  const given: Fields = translated(body)
  const format = tools.length === 0 || mixesFormatWithTools(model) ? openAiFormat(output) : undefined
  const summary = effort === "none" || lacks.includes("summary") ? undefined : "auto"
  return {
    store: false,
    ...given,
    model,
    stream: true,
    ...(!lacks.includes("encryption") && {
      include: [...new Set(["reasoning.encrypted_content", ...items(given.include)])]
    }),
    ...(!isBlank(system) && { instructions: system }),
    ...(maxTokens !== undefined && { max_output_tokens: maxTokens }),
    ...(temperature !== undefined && { temperature }),
    ...(effort !== undefined && { reasoning: { summary, ...fields(given.reasoning), effort } }),
    ...(format && { text: { format: { type: "json_schema", ...format }, ...fields(given.text) } }),
    ...(tools.length > 0 && toolChoice !== undefined && { tool_choice: toolChoice })
  }
}

const lackIn = (complaint: string): Lacks[number] | undefined => {
  if (/encrypted.content.{0,20}not supported|(parameter|field|argument|property).{0,20}include/i.test(complaint)) {
    return "encryption"
  }
  return /reasoning.summar/i.test(complaint) ? "summary" : undefined
}

export const responses = (to: Addressee, lacks: Lacks = []): Protocol => {
  const history = incremental<Message, Written>({
    start: () => ({ bytes: new GrowingBytes(), json: "", callIds: new Map(), taken: new Set() }),
    add: (out, message) => {
      for (const item of itemsOf(message, to.id, out)) out.json += `,${stringify(item)}`
    }
  })
  return {
    path: "/responses",
    hidesCutOff: true,
    decoder,
    encode: (request) => {
      const out = history(request.messages)
      const input = out.bytes.add(out.json).subarray(1)
      out.json = ""
      const tools = request.tools.length > 0 ? `,"tools":${encodeTools(request.tools)}` : ""
      const head = `${stringify(settingsOf(request, to, lacks)).slice(0, -1)}${tools},"input":[`
      return Buffer.concat([Buffer.from(head), input, Buffer.from("]}")])
    },
    adapt: (complaint) => {
      const lack = lackIn(complaint)
      return lack === undefined || lacks.includes(lack) ? undefined : responses(to, [...lacks, lack])
    }
  }
}
