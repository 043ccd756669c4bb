/** Folds Chat Completions chunks into a reply. */
import type { AssistantMessage } from "../../core/Message.ts"
import type { FinishReason } from "../../core/ModelRequest.ts"
import { unknownUsage, type Usage } from "../../core/Usage.ts"
import { count, type Fields, fields, isObjectText, items, json, string } from "../wire/json.ts"
import { outputTokensOf, type Protocol, REFUSED } from "../wire/Protocol.ts"
import { toolCalls } from "./toolCalls.ts"

const usageOf = (usage: Fields, before: Usage): Usage => {
  const details = fields(usage.prompt_tokens_details)
  const cacheReadTokens =
    count(details.cached_tokens) ?? count(usage.prompt_cache_hit_tokens) ?? count(usage.cached_tokens)
  const cacheWriteTokens = count(details.cache_write_tokens)
  return {
    ...before,
    inputTokens: count(usage.prompt_tokens) ?? before.inputTokens,
    outputTokens:
      outputTokensOf(usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) ?? before.outputTokens,
    ...(cacheReadTokens ? { cacheReadTokens } : undefined),
    ...(cacheWriteTokens ? { cacheWriteTokens } : undefined)
  }
}

const FAILED = /error|insufficient|abort|malformed|unexpected_tool_call/i

const finishOf = (word: string, hasCalls: boolean): FinishReason => {
  if (/length|max_tokens/.test(word)) return "length"
  if (/content_filter|refusal|safety|sensitive|prohibited|recitation|blocklist|spii/.test(word)) return "refusal"
  if (hasCalls) return "tool_calls"
  return /^(|stop|eos|end_turn|stop_sequence|tool_calls)$/.test(word) ? "stop" : "other"
}

/** Joins a fragment of `reasoning_details` to the block that it continues. A signature or a blob closes a block. */
const addDetail = (details: Array<Record<string, unknown>>, next: Fields) => {
  const last = details.at(-1)
  const continues =
    last !== undefined &&
    last.type === next.type &&
    last.index === next.index &&
    !last.data &&
    !next.data &&
    !(last.signature && (next.text || next.signature)) &&
    !(last.id && next.id && last.id !== next.id)
  if (!continues) {
    details.push({ ...next })
    return
  }
  for (const [name, value] of Object.entries(next)) {
    if (name === "text" || name === "summary") last[name] = string(last[name]) + string(value)
    else if (value !== null) last[name] ||= value
  }
}

export const decoder: Protocol["decoder"] = (emit) => {
  const calls = toolCalls()
  const details: Array<Record<string, unknown>> = []
  let text = ""
  let reasoning = ""
  /** Where the reasoning came, which is where it goes back. */
  let field: string | undefined
  let extra: unknown
  let streamed = false
  let refused = false
  let stopped = ""
  let usage = unknownUsage

  const say = (delta: string) => {
    if (delta === "") return
    text += delta
    emit({ kind: "text", delta })
  }

  const think = (delta: string, from: string | undefined) => {
    if (delta === "") return
    reasoning += delta
    field ??= from
    emit({ kind: "reasoning", delta })
  }

  /** A server may send the same reasoning in several fields. It counts once. */
  const readReasoning = (delta: Fields) => {
    let detailed = ""
    for (const item of items(delta.reasoning_details)) {
      const detail = fields(item)
      addDetail(details, detail)
      detailed += string(detail.text) || string(detail.summary)
    }
    if (string(delta.reasoning_content) !== "") think(string(delta.reasoning_content), "reasoning_content")
    else if (string(delta.reasoning) !== "") think(string(delta.reasoning), "reasoning")
    else think(detailed, undefined)
  }

  const readDelta = (delta: Fields) => {
    readReasoning(delta)
    say(string(delta.content))
    for (const item of items(delta.content)) {
      const part = fields(item)
      if (part.type !== "thinking") say(string(part.text))
      think(string(part.thinking), "content")
      for (const thought of items(part.thinking)) think(string(fields(thought).text), "content")
    }
    refused ||= string(delta.refusal) !== ""
    say(string(delta.refusal))
    extra = delta.extra_content ?? extra
    for (const fragment of items(delta.tool_calls)) calls.add(fragment)
  }

  return {
    event: (chunk) => {
      const choice = fields(items(chunk.choices)[0])
      const reported = chunk.usage ?? choice.usage ?? fields(chunk.x_groq).usage
      if (reported) usage = usageOf(fields(reported), usage)
      if (choice.error) return { error: choice }
      // A stream may end by repeating the whole message.
      readDelta(fields(choice.delta ?? (streamed ? undefined : choice.message)))
      streamed ||= choice.delta !== undefined
      const word = string(choice.finish_reason).toLowerCase()
      if (word === "") return undefined
      stopped = word
      // A gateway may give the provider's own word beside a harmless one.
      const failure = [choice.native_finish_reason, choice.finish_reason].map(string).find((each) => FAILED.test(each))
      return failure === undefined ? undefined : { error: `the model stopped with "${failure}"` }
    },

    eventsOf: (document) => (items(document.choices).length > 0 ? [document] : []),

    end: (done) => {
      const made = calls.parts()
      const isEmpty = text === "" && reasoning === "" && made.length === 0
      // A gateway may add the end mark to a stream that broke, so without a finish reason the calls must be whole.
      const isCut = () => made.some((call) => call.arguments !== "" && !isObjectText(call.arguments))
      if (stopped === "" && (!done || isEmpty || isCut())) return undefined
      const finish = refused ? "refusal" : finishOf(stopped, made.length > 0)
      if (finish === "refusal" && text === "") say(REFUSED)
      const content: Array<AssistantMessage["content"][number]> = []
      if (reasoning !== "" || details.length > 0 || extra !== undefined) {
        const opaque = {
          ...(field !== undefined && { field }),
          ...(details.length > 0 && { details }),
          ...(extra !== undefined && { extra })
        }
        content.push({ type: "reasoning", text: reasoning, opaque: json(opaque) })
      }
      if (text !== "") content.push({ type: "text", text })
      return { content: [...content, ...made], finish, usage }
    }
  }
}
