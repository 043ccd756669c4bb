/** Messages as the OpenTelemetry GenAI conventions write them. An image or a file is named, and its bytes left out. */
import * as Result from "effect/Result"
import { type Message, textOf } from "../../core/Message.ts"
import type { FinishReason, ModelRequest } from "../../core/ModelRequest.ts"
import { argumentsOf } from "../tools/arguments.ts"

const partsOf = (content: Message["content"]) =>
  typeof content === "string"
    ? [{ type: "text", content }]
    : content.map((part) => {
        if (part.type === "text" || part.type === "reasoning") return { type: part.type, content: part.text }
        if (part.type !== "tool_call") return { type: part.type, mime_type: part.mediaType }
        const args = Result.getOrElse(argumentsOf(part), () => part.arguments)
        return { type: "tool_call", id: part.id, name: part.name, arguments: args }
      })

const messageOf = (message: Message) => ({
  role: message.role,
  parts:
    message.role === "tool"
      ? [{ type: "tool_call_response", id: message.callId, response: textOf(message.content) }]
      : partsOf(message.content)
})

export const inputOf = (messages: ReadonlyArray<Message>) => ({
  "gen_ai.input.messages": messages.map(messageOf)
})

export const requestOf = ({ messages, system, tools }: ModelRequest) => ({
  ...inputOf(messages),
  "gen_ai.system_instructions": system === "" ? undefined : partsOf(system),
  "gen_ai.tool.definitions": tools.length === 0 ? undefined : tools.map((tool) => ({ type: "function", ...tool }))
})

const REASONS: Partial<Record<FinishReason, string>> = { tool_calls: "tool_call", refusal: "content_filter" }

export const reasonOf = (finish: FinishReason) => REASONS[finish] ?? finish

export const outputOf = (content: Message["content"], finish: FinishReason) => ({
  "gen_ai.output.messages": [{ role: "assistant", parts: partsOf(content), finish_reason: reasonOf(finish) }]
})
