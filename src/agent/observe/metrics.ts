/** What an agent's turns are counted in. Each series is made once, and an update is a synchronous call. */
import { Clock } from "effect/Clock"
import * as Context from "effect/Context"
import * as Metric from "effect/Metric"
import type { ProviderReason } from "../../core/Errors.ts"
import type { Usage } from "../../core/Usage.ts"

type Labels = Readonly<Record<string, string>>

/** The most values that one agent gives a label. Any further one is counted as `OTHER`. */
const MAX_VALUES = 200
const OTHER = "_OTHER"

/** In seconds, from 10 ms to 11 minutes. */
const boundaries = Metric.exponentialBoundaries({ start: 0.01, factor: 2, count: 18 })

const counter = (name: string, description: string) => (attributes: Labels) =>
  Metric.counter(name, { description, attributes, incremental: true })

const timer = (name: string, description: string) => (attributes: Labels) =>
  Metric.histogram(name, { description, attributes, boundaries })

const turns = counter("capstan_turns_total", "Turns that have ended, or stopped to wait.")
const tokens = counter("capstan_tokens_total", "Tokens that providers reported. Input includes the cached ones.")
const retries = counter("capstan_retries_total", "Failed attempts at a model call that were followed by another.")
const denials = counter("capstan_denials_total", "Tool calls and answers that were denied.")
const turnTime = timer("capstan_turn_duration_seconds", "How long turns took.")
const modelTime = timer("capstan_model_call_duration_seconds", "How long model calls took, with their retries.")
const toolTime = timer("capstan_tool_call_duration_seconds", "How long tool calls took, with their guards.")

const byLabel = <A>(make: (value: string) => A) => {
  const made = new Map<string, A>()
  const get = (value: string): A => {
    const known = made.get(value)
    if (known !== undefined) return known
    if (made.size >= MAX_VALUES && value !== OTHER) return get(OTHER)
    return made.set(value, make(value)).get(value)!
  }
  return get
}

export type Metrics = ReturnType<typeof makeMetrics>

/** They go to the registry of `services`, and are timed by its clock. */
export const makeMetrics = (agent: string, services: Context.Context<never>) => {
  const clock = Context.get(services, Clock)
  const now = () => clock.currentTimeMillisUnsafe()
  const running = Metric.gauge("capstan_turns_running", { description: "Turns in progress.", attributes: { agent } })
  const turnTaken = turnTime({ agent })
  const turnsWith = byLabel((status) => turns({ agent, status }))
  const finishDenied = denials({ agent, action: "finish" })
  const ofModel = byLabel((model) => ({
    time: byLabel((status) => modelTime({ agent, model, status })),
    tokens: byLabel((type) => tokens({ agent, model, type })),
    retries: byLabel((reason) => retries({ agent, model, reason }))
  }))
  const ofTool = byLabel((tool) => ({
    time: byLabel((status) => toolTime({ agent, tool, status })),
    denied: denials({ agent, action: "tool", tool })
  }))

  return {
    now,
    /** It gives the time, for `turnEnded`. */
    turnBegan: () => (running.modifyUnsafe(1, services), now()),
    turnEnded(status: string, began: number) {
      running.modifyUnsafe(-1, services)
      turnsWith(status).updateUnsafe(1, services)
      turnTaken.updateUnsafe((now() - began) / 1000, services)
    },
    modelEnded(model: string, status: "ok" | "error", millis: number) {
      const { time } = ofModel(model)
      time(status).updateUnsafe(millis / 1000, services)
    },
    used(model: string, { cacheReadTokens, cacheWriteTokens, inputTokens, outputTokens }: Usage) {
      const { tokens } = ofModel(model)
      if (inputTokens) tokens("input").updateUnsafe(inputTokens, services)
      if (outputTokens) tokens("output").updateUnsafe(outputTokens, services)
      if (cacheReadTokens) tokens("cache_read").updateUnsafe(cacheReadTokens, services)
      if (cacheWriteTokens) tokens("cache_write").updateUnsafe(cacheWriteTokens, services)
    },
    retried: (model: string, reason: ProviderReason) => ofModel(model).retries(reason).updateUnsafe(1, services),
    /** A name that is not among `tools` is one that the model made up. */
    toolEnded(tools: ReadonlyMap<string, unknown>, name: string, status: string, began: number) {
      const { denied, time } = ofTool(tools.has(name) ? name : OTHER)
      time(status).updateUnsafe((now() - began) / 1000, services)
      if (status === "denied") denied.updateUnsafe(1, services)
    },
    finishDenied: () => finishDenied.updateUnsafe(1, services)
  }
}
