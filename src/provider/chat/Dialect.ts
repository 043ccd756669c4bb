/** The ways in which Chat Completions servers disagree about a request. */
import type { Effort } from "../../core/ModelRequest.ts"
import { mixesFormatWithTools } from "../wire/output.ts"

/** What one server wants. */
export interface Dialect {
  /** The name of the output limit. */
  readonly maxTokensParameter: "max_tokens" | "max_completion_tokens"
  /** Whether to ask for usage with `stream_options`. */
  readonly streamOptions: boolean
  /** Whether a user message may follow only an assistant's, and the other way round. */
  readonly alternate: boolean
  /** Whether the server takes its own reasoning back. A few send a field that they refuse to read. */
  readonly returnReasoning: boolean
  /** Whether every message with tool calls needs `reasoning_content`, if only an empty one. */
  readonly reasoningWithCalls: boolean
  /** Whether calls that another model made need Google's stand-in for a thought signature. */
  readonly signedCalls: boolean
  /** Whether the prompt is cached only up to a `cache_control` mark, as Claude's is. */
  readonly cacheControl: boolean
  /** Where the effort goes: OpenAI's field, OpenRouter's, or DeepSeek's. */
  readonly effortParameter: "reasoning_effort" | "reasoning" | "thinking"
  /** When the server can hold an answer to a JSON Schema. */
  readonly structuredOutput: "always" | "without-tools" | "never"
}

/** A first guess from the model's name, which holds whoever hosts it. */
export const guess = (model: string): Dialect => ({
  maxTokensParameter: /^(gpt-([5-9]|\d\d(?!-turbo))|o\d)/i.test(model) ? "max_completion_tokens" : "max_tokens",
  streamOptions: true,
  alternate: /(mi[sx]|mini|magi|dev|code|pix)s?tral|gemma/i.test(model),
  returnReasoning: true,
  reasoningWithCalls: false,
  signedCalls: false,
  cacheControl: /^~?anthropic\//i.test(model),
  effortParameter: "reasoning_effort",
  structuredOutput: mixesFormatWithTools(model) ? "always" : "without-tools"
})

/** DeepSeek has three levels. */
const DEEPSEEK_LEVELS: Partial<Record<Effort, Effort>> = { minimal: "low", medium: "high", xhigh: "max" }

/** The fields that ask for an effort. */
export const effortFields = ({ effortParameter }: Dialect, effort: Effort) => {
  if (effortParameter === "reasoning") return { reasoning: { effort } }
  if (effortParameter === "reasoning_effort") return { reasoning_effort: effort }
  if (effort === "none") return { thinking: { type: "disabled" } }
  return { thinking: { type: "enabled" }, reasoning_effort: DEEPSEEK_LEVELS[effort] ?? effort }
}

const unwanted =
  /unsupported|not supported|unrecogni[sz]ed|unknown|unexpected|not (permitted|allowed)|extra.(forbidden|input)/i

/** A limit that is too high must not be renamed: a server that ignores the other name would then have none. */
const aboutValue = /too (large|high|big)|at most|less than|greater than|range|unsupported value/i

/** The change that a server's complaint asks for, if it is one that `dialect` has not made. */
export const remedy = (dialect: Dialect, complaint: string, limited: boolean): Partial<Dialect> | undefined => {
  const rejects = (name: string) => complaint.includes(name) && unwanted.test(complaint)
  if (limited && rejects(dialect.maxTokensParameter) && !aboutValue.test(complaint)) {
    return { maxTokensParameter: dialect.maxTokensParameter === "max_tokens" ? "max_completion_tokens" : "max_tokens" }
  }
  if (dialect.streamOptions && rejects("stream_options")) return { streamOptions: false }
  if (dialect.cacheControl && rejects("cache_control")) return { cacheControl: false }
  if (!dialect.alternate && /must alternate|unexpected role 'user'|successive user/i.test(complaint)) {
    return { alternate: true }
  }
  if (
    !dialect.reasoningWithCalls &&
    /reasoning_content.{0,40}(missing|must be passed)|missing.{0,4}reasoning_content/i.test(complaint)
  ) {
    return { reasoningWithCalls: true }
  }
  if (dialect.returnReasoning && /\breasoning(_content|_details)?\b/.test(complaint) && rejects("messages")) {
    return { returnReasoning: false }
  }
  return !dialect.signedCalls && /missing a .?thought_signature/i.test(complaint) ? { signedCalls: true } : undefined
}
