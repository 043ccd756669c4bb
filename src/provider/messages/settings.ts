/** The fields of an Anthropic Messages request beside its prompt. They differ between generations of models. */
import type { Effort, ModelRequest } from "../../core/ModelRequest.ts"
import { count, fields } from "../wire/json.ts"
import { closed } from "../wire/output.ts"
import type { Addressee } from "../wire/Protocol.ts"

export interface Dialect {
  /** The most that the model has said it can write. */
  readonly mostTokens: number
  /** Models before Claude 4.6 take a budget of thinking tokens, and no effort. */
  readonly takesBudget: boolean
}

export const guess = (model: string): Dialect => ({
  mostTokens: Infinity,
  takesBudget: /claude-(3|\w+-4(-[015])?(-\d{8})?$)/.test(model)
})

/** The dialect that a server's complaint asks for, if it is another. */
export const adapted = (dialect: Dialect, complaint: string, request: ModelRequest): Dialect | undefined => {
  const most = Number(/max_tokens: \d+ > (\d+)/.exec(complaint)?.[1])
  if (most < dialect.mostTokens && request.maxTokens === undefined) return { ...dialect, mostTokens: most }
  const lacksEffort = /adaptive.{0,40}not supported|tag 'adaptive'|not support the effort parameter/i.test(complaint)
  return lacksEffort && !dialect.takesBudget ? { ...dialect, takesBudget: true } : undefined
}

const BUDGETS = { minimal: 1024, low: 2048, medium: 8192, high: 16_384, xhigh: 24_576, max: 32_000 }

/** The protocol requires a limit, and thinking counts towards it. */
const defaultLimit = (effort: Effort = "none") =>
  effort !== "none" && BUDGETS[effort] >= BUDGETS.high ? 64_000 : 16_384

const thinkingOf = (effort: Effort, limit: number, { takesBudget }: Dialect) => {
  if (effort === "none") return { thinking: { type: "disabled" } }
  if (!takesBudget) return { thinking: { type: "adaptive" }, effort: effort === "minimal" ? "low" : effort }
  const budget = Math.max(BUDGETS.minimal, Math.min(BUDGETS[effort], Math.floor(limit / 2)))
  return { thinking: { type: "enabled", budget_tokens: budget } }
}

export const settingsOf = (request: ModelRequest, { body, model }: Addressee, dialect: Dialect) => {
  const { maxTokens, output, temperature, toolChoice, tools } = request
  const limit = maxTokens ?? count(body.max_tokens) ?? Math.min(defaultLimit(request.effort), dialect.mostTokens)
  const { thinking, effort } = (request.effort && thinkingOf(request.effort, limit, dialect)) ?? {}
  const format = output && closed(output).isExact ? { type: "json_schema", schema: closed(output).schema } : undefined
  return {
    ...body,
    max_tokens: limit,
    model,
    stream: true,
    ...(thinking && { thinking: thinking.type === "adaptive" ? { ...thinking, ...fields(body.thinking) } : thinking }),
    ...((effort ?? format) && { output_config: { format, ...fields(body.output_config), ...(effort && { effort }) } }),
    ...(temperature !== undefined && { temperature }),
    ...(tools.length > 0 && toolChoice && { tool_choice: { type: toolChoice === "required" ? "any" : toolChoice } })
  }
}
