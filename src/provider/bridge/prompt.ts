/** Writes a request as an `effect/ai` prompt and toolkit, converting each message and each list of tools once. */
import * as Prompt from "effect/ai/Prompt"
import * as Tool from "effect/ai/Tool"
import type * as Toolkit from "effect/ai/Toolkit"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { byIdentity } from "../../core/data/byIdentity.ts"
import type { AssistantMessage, Message, Part, ToolMessage } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import { parseJson } from "../../core/data/json.ts"
import { wireName } from "../../core/text/wireName.ts"
import { EMPTY, isBlank, isUrl, paragraphs, parametersOf, sendable } from "../wire/content.ts"
import { argumentsText, fields } from "../wire/json.ts"

const isOptions = Schema.is(Prompt.ProviderOptions)

const textPart = (text: string) => Prompt.makePart("text", { text: text.toWellFormed() })

const contentPart = (part: Part) =>
  part.type === "text"
    ? textPart(part.text)
    : Prompt.makePart("file", {
        mediaType: part.mediaType,
        data: isUrl(part.data) ? new URL(part.data) : Buffer.from(part.data, "base64"),
        ...(part.type === "file" && part.name !== undefined && { fileName: part.name })
      })

/** `own` says that the model being asked wrote the message. Only then do its reasoning and metadata go back. */
const assistantParts = (message: AssistantMessage, own: boolean) => {
  const parts = message.content.flatMap((part): Array<Prompt.AssistantMessagePart> => {
    if (part.type === "text") return isBlank(part.text) ? [] : [textPart(part.text)]
    const { metadata } = fields(own ? part.opaque : undefined)
    const options = isOptions(metadata) ? metadata : undefined
    if (part.type === "reasoning") return options ? [Prompt.makePart("reasoning", { text: part.text, options })] : []
    const call = { id: part.id, name: wireName(part.name), params: parseJson(argumentsText(part.arguments)) }
    return [Prompt.makePart("tool-call", { ...call, providerExecuted: false, options })]
  })
  return parts.some((part) => part.type !== "reasoning") ? parts : [...parts, textPart(EMPTY)]
}

const resultPart = ({ callId, content, name, status }: ToolMessage) => {
  const parts = sendable(content)
  return Prompt.makePart("tool-result", {
    id: callId,
    name: wireName(name),
    isFailure: status !== "ok",
    result: paragraphs(parts).toWellFormed(),
    // Without this, a provider would send the text as a JSON string, in quotes.
    modelOutput: parts.map(contentPart),
    providerExecuted: false
  })
}

/** Writes the prompts of the model `id`, from requests whose history is `wellFormed`. */
export const promptWriter = (id: string): ((request: ModelRequest) => Prompt.Prompt) => {
  const convert = byIdentity((message: Message): Prompt.Message => {
    if (message.role === "tool") return Prompt.makeMessage("tool", { content: [resultPart(message)] })
    return message.role === "user"
      ? Prompt.makeMessage("user", { content: sendable(message.content).map(contentPart) })
      : Prompt.makeMessage("assistant", { content: assistantParts(message, message.model === id) })
  })
  return ({ messages, system }) =>
    Prompt.fromMessages([
      ...(isBlank(system) ? [] : [Prompt.makeMessage("system", { content: system.toWellFormed() })]),
      ...messages.map(convert)
    ])
}

/** Providers default to strict tools, and refuse a strict tool whose schema is open or has optional properties. */
const describeTool = (tool: ModelRequest["tools"][number]) =>
  Tool.dynamic(wireName(tool.name), { description: tool.description ?? "", parameters: parametersOf(tool) }).annotate(
    Tool.Strict,
    false
  )

export type Tools = Record<string, ReturnType<typeof describeTool>>

/** The tools, to be described to the model only: its calls come back unresolved. */
export const toolkitOf = byIdentity((tools: ModelRequest["tools"]): Toolkit.WithHandler<Tools> => ({
  tools: Object.fromEntries(tools.map(describeTool).map((tool) => [tool.name, tool])),
  handle: () => Effect.die(new Error("A bridged model may not run tools itself: the agent's tool path does that."))
}))
