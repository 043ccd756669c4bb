/** Folds Responses events into a reply. */
import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason } from "../../core/ModelRequest.ts"
import type { Usage } from "../../core/Usage.ts"
import { count, type Fields, fields, items, string } from "../wire/json.ts"
import { outputTokensOf, type Protocol, REFUSED } from "../wire/Protocol.ts"

/** An output item: its fields as the server last gave them, and the text or arguments so far. */
interface Item {
  given: Fields
  text: string
  /** Its reasoning came in full, and not as a summary. */
  isRaw: boolean
}

/** The type of the item that each kind of delta belongs to. */
const OWNERS = new Map([
  ["response.output_text.delta", "message"],
  ["response.refusal.delta", "message"],
  ["response.reasoning_summary_text.delta", "reasoning"],
  ["response.reasoning_text.delta", "reasoning"],
  ["response.function_call_arguments.delta", "function_call"]
])

const joined = (parts: unknown) =>
  items(parts)
    .map((part) => string(fields(part).text) || string(fields(part).refusal))
    .join("")

/** Items of other types are the work of tools that the provider ran itself. */
const partsOf = ({ given, text, isRaw }: Item): AssistantMessage["content"] => {
  const [phase, encrypted] = [string(given.phase), string(given.encrypted_content)]
  switch (given.type) {
    case "message":
      return text === "" ? [] : [{ type: "text", text, ...(phase !== "" && { phase }) }]
    case "reasoning": {
      const opaque = {
        ...(text !== "" && { item: isRaw ? "content" : "summary" }),
        ...(encrypted !== "" && { encrypted })
      }
      return [{ type: "reasoning", text, opaque }]
    }
    case "function_call":
      return [{ type: "tool_call", id: string(given.call_id), name: string(given.name), arguments: text }]
    default:
      return []
  }
}

const usageOf = (usage: Fields): Usage => {
  const { cached_tokens: read, cache_write_tokens: written } = fields(usage.input_tokens_details)
  const [cacheReadTokens, cacheWriteTokens] = [count(read), count(written)]
  return {
    inputTokens: count(usage.input_tokens) ?? null,
    outputTokens: outputTokensOf(usage.input_tokens, usage.output_tokens, usage.total_tokens) ?? null,
    ...(cacheReadTokens ? { cacheReadTokens } : undefined),
    ...(cacheWriteTokens ? { cacheWriteTokens } : undefined)
  }
}

const finishOf = (response: Fields, hasCalls: boolean): FinishReason => {
  const reason = string(fields(response.incomplete_details).reason)
  if (reason === "content_filter") return "refusal"
  if (response.status === "incomplete") return "length"
  return hasCalls ? "tool_calls" : "stop"
}

export const decoder: Protocol["decoder"] = (emit) => {
  const output = new Map<unknown, Item>()
  let isRefusal = false
  let ended: Fields | undefined

  const itemAt = (key: unknown, type: unknown) =>
    output.get(key) ?? output.set(key, { given: { type }, text: "", isRaw: false }).get(key)!

  const append = (item: Item, delta: string) => {
    if (delta === "") return
    item.text += delta
    if (item.given.type === "message") emit({ kind: "text", delta })
    else if (item.given.type === "reasoning") emit({ kind: "reasoning", delta })
  }

  /** A server may stream all of an item, part of it or none, before it gives the whole. */
  const complete = (key: unknown, given: Fields) => {
    const item = Object.assign(itemAt(key, given.type), { given })
    const content = joined(given.content)
    const whole = string(given.arguments) || content || joined(given.summary)
    isRefusal ||= items(given.content).some((part) => fields(part).type === "refusal")
    item.isRaw ||= item.text === "" && content !== ""
    if (whole.startsWith(item.text)) append(item, whole.slice(item.text.length))
  }

  const conclude = (response: Fields) => {
    if (response.status === "failed" || response.status === "cancelled") {
      return { error: response.error ?? `the response ended as ${response.status}` }
    }
    if (output.size === 0) items(response.output).forEach((item, index) => complete(index, fields(item)))
    ended = response
    return "done" as const
  }

  return {
    event: (event) => {
      const type = string(event.type)
      const given = fields(event.item)
      // One server changes its ids from event to event, and another gives no index.
      const key = event.output_index ?? event.item_id ?? given.id ?? given.call_id
      const owner = OWNERS.get(type)
      if (owner !== undefined) {
        const item = itemAt(key, owner)
        item.isRaw ||= type === "response.reasoning_text.delta"
        isRefusal ||= type === "response.refusal.delta"
        append(item, string(event.delta))
      } else if (type === "response.output_item.added") itemAt(key, given.type).given = given
      else if (type === "response.output_item.done") complete(key, given)
      else if (/^response\.(completed|incomplete|failed)$/.test(type)) {
        return conclude({ status: type.slice("response.".length), ...fields(event.response) })
      }
      return undefined
    },

    eventsOf: (response) => (Array.isArray(response.output) ? [{ type: "response.completed", response }] : []),

    end: () => {
      if (ended === undefined) return undefined
      const content = [...output.values()].flatMap(partsOf)
      const has = (type: string) => content.some((part) => part.type === type)
      const finish = isRefusal ? "refusal" : finishOf(ended, has("tool_call"))
      if (finish === "refusal" && !has("text")) {
        content.push({ type: "text", text: REFUSED })
        emit({ kind: "text", delta: REFUSED })
      }
      return { content, finish, usage: usageOf(fields(ended.usage)) }
    }
  }
}
