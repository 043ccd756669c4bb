/** Folds Anthropic Messages events into a reply. */
import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason } from "../../core/ModelRequest.ts"
import type { Usage } from "../../core/Usage.ts"
import { count, type Fields, fields, items, string } from "../wire/json.ts"
import { type Protocol, REFUSED } from "../wire/Protocol.ts"

/** A content block: how it started, and what has been streamed into it. */
interface Block {
  readonly start: Fields
  text: string
  signature: string
}

const partsOf = ({ signature, start, text }: Block): AssistantMessage["content"] => {
  switch (start.type) {
    case "text":
      return text === "" ? [] : [{ type: "text", text }]
    case "thinking":
      return [{ type: "reasoning", text, opaque: { signature } }]
    case "redacted_thinking":
      return [{ type: "reasoning", text: "", opaque: { redacted: string(start.data) } }]
    case "tool_use": {
      const given = Object.keys(fields(start.input)).length > 0 ? JSON.stringify(start.input) : ""
      return [{ type: "tool_call", id: string(start.id), name: string(start.name), arguments: text || given }]
    }
    default:
      return []
  }
}

/** Thinking that was cut off never got its signature, and would be refused if it went back. */
const withoutCutThinking = (content: AssistantMessage["content"]): AssistantMessage["content"] => {
  const last = content.at(-1)
  if (last?.type !== "reasoning" || fields(last.opaque).signature !== "") return content
  return content.with(-1, { type: "reasoning", text: last.text })
}

const finishOf = (word: string, hasCalls: boolean): FinishReason => {
  if (word === "max_tokens" || word === "model_context_window_exceeded") return "length"
  if (word === "refusal") return "refusal"
  if (hasCalls) return "tool_calls"
  return ["", "end_turn", "stop_sequence", "tool_use"].includes(word) ? "stop" : "other"
}

export const decoder: Protocol["decoder"] = (emit) => {
  const blocks: Array<Block> = []
  const byIndex = new Map<unknown, Block>()
  const tokens: Record<"input" | "output" | "read" | "written", number | undefined> = {
    input: undefined,
    output: undefined,
    read: undefined,
    written: undefined
  }
  let stopped = ""
  let explanation = ""

  const append = (block: Block, content: Fields) => {
    const delta = string(content.text) || string(content.thinking) || string(content.partial_json)
    block.text += delta
    block.signature += string(content.signature)
    if (delta === "") return
    if (block.start.type === "text") emit({ kind: "text", delta })
    else if (block.start.type === "thinking") emit({ kind: "reasoning", delta })
  }

  const open = (index: unknown, start: Fields) => {
    const block = { start, text: "", signature: "" }
    blocks.push(block)
    byIndex.set(index, block)
    append(block, start)
    return block
  }

  const readStatus = (status: Fields, usage: Fields) => {
    stopped = string(status.stop_reason) || stopped
    explanation = string(fields(status.stop_details).explanation) || explanation
    tokens.input = count(usage.input_tokens) ?? tokens.input
    tokens.output = count(usage.output_tokens) ?? tokens.output
    tokens.read = count(usage.cache_read_input_tokens) ?? tokens.read
    tokens.written = count(usage.cache_creation_input_tokens) ?? tokens.written
  }

  const usage = ({ input, output, read = 0, written = 0 } = tokens): Usage => ({
    inputTokens: input === undefined ? null : input + read + written,
    outputTokens: output ?? null,
    ...(read > 0 && { cacheReadTokens: read }),
    ...(written > 0 && { cacheWriteTokens: written })
  })

  return {
    event: (event) => {
      switch (event.type) {
        case "content_block_delta": {
          const delta = fields(event.delta)
          const block =
            byIndex.get(event.index) ?? open(event.index, { type: string(delta.type).replace("_delta", "") })
          append(block, delta)
          break
        }
        case "content_block_start":
          open(event.index, fields(event.content_block))
          break
        case "message_start": {
          const message = fields(event.message)
          items(message.content).forEach((block, index) => open(index, fields(block)))
          readStatus(message, fields(message.usage))
          break
        }
        case "message_delta":
          readStatus(fields(event.delta), fields(event.usage))
          break
        case "message_stop":
          return "done"
      }
      return undefined
    },

    eventsOf: (message) => (Array.isArray(message.content) ? [{ type: "message_start", message }] : []),

    end: (done) => {
      if (stopped === "" && (!done || blocks.length === 0)) return undefined
      const content = [...withoutCutThinking(blocks.flatMap(partsOf))]
      if (stopped === "refusal") {
        const text = (content.some((part) => part.type === "text") ? "\n\n" : "") + (explanation || REFUSED)
        content.push({ type: "text", text })
        emit({ kind: "text", delta: text })
      }
      const hasCalls = content.some((part) => part.type === "tool_call")
      return { content, finish: finishOf(stopped, hasCalls), usage: usage() }
    }
  }
}
