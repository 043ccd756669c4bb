/** The spans that the OpenTelemetry GenAI conventions name: a turn, an attempt at a model call, and a tool call. */
import type { WellKnownProviderName } from "effect/ai/Telemetry"
import { Clock } from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { snapshot } from "../../agent/arguments.ts"
import type { Mounted } from "../../agent/Mounted.ts"
import { textOf } from "../../core/Message.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import type { Usage } from "../../core/Usage.ts"
import type { ModelService } from "../../stage/Model.ts"
import { Turn } from "../../stage/Turn.ts"
import { statusOf } from "../end.ts"
import type { Progress } from "../Progress.ts"
import { inputOf, json, outputOf, reasonOf, requestOf, shortened } from "./content.ts"
import { type Open, spanEffect, spanStream } from "./span.ts"

/** The providers that the conventions know by another name. */
const PROVIDERS = new Map<string, WellKnownProviderName>([
  ["azure", "azure.ai.openai"],
  ["responses", "openai"],
  ["xai", "x_ai"],
  ["gemini", "gcp.gemini"],
  ["mistral", "mistral_ai"]
])

const modelOf = (id: string, other?: string) => {
  const [provider = "", ...name] = id.split(":")
  return {
    "gen_ai.provider.name": PROVIDERS.get(provider) ?? provider,
    "gen_ai.request.model": other ?? (name.join(":") || id)
  }
}

const usageOf = (usage: Usage) => ({
  "gen_ai.usage.input_tokens": usage.inputTokens,
  "gen_ai.usage.output_tokens": usage.outputTokens,
  "gen_ai.usage.cache_read.input_tokens": usage.cacheReadTokens,
  "gen_ai.usage.cache_write.input_tokens": usage.cacheWriteTokens
})

const noteSession = (open: Open) =>
  open.note({ "gen_ai.conversation.id": Context.getOrUndefined(open.services, Turn)?.session })

export const traceTurn = <E, R>(progress: Progress, work: Effect.Effect<TurnResult, E, R>) => {
  const { model, name } = progress.running.agent
  const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, ...modelOf(model.id) }
  const ended = (open: Open, exit: Exit.Exit<TurnResult, E>) => {
    // By now it has its session, and a resumed turn has its first id back.
    const { id, namespace, session } = progress.turn
    const { cost, usage } = progress.running.meter.total
    open.note({
      "gen_ai.conversation.id": session,
      ...usageOf(usage),
      "capstan.namespace": namespace,
      "capstan.turn.id": id,
      "capstan.turn.status": statusOf(exit),
      "capstan.turn.cost": cost || undefined
    })
    if (Exit.isFailure(exit)) return
    const { output, prompt, status } = exit.value
    open.content(() => ({
      ...inputOf([{ role: "user", content: prompt }]),
      ...(status === "done" && outputOf(output, "stop"))
    }))
  }
  return spanEffect({ name: `invoke_agent ${name}`, attributes }, (open) =>
    Effect.onExit(work, (exit) => Effect.sync(() => ended(open, exit)))
  )
}

export const traceModel = (model: ModelService): ModelService => ({
  id: model.id,
  facts: model.facts,
  fallbacks: model.fallbacks?.map(traceModel) ?? [],
  stream(request) {
    const attributes = {
      "gen_ai.operation.name": "chat",
      ...modelOf(model.id, request.model),
      "gen_ai.request.stream": true,
      "gen_ai.request.max_tokens": request.maxTokens,
      "gen_ai.request.temperature": request.temperature,
      "capstan.request.purpose": request.purpose
    }
    return spanStream({ name: `chat ${attributes["gen_ai.request.model"]}`, kind: "client", attributes }, (open) => {
      noteSession(open)
      open.content(() => requestOf(request))
      const clock = Context.get(open.services, Clock)
      const began = clock.currentTimeMillisUnsafe()
      let [hasBegun, hasReplied] = [false, false]
      return model.stream(request).pipe(
        Stream.mapArray((events) => {
          if (!hasBegun)
            open.note({ "gen_ai.response.time_to_first_chunk": (clock.currentTimeMillisUnsafe() - began) / 1000 })
          hasBegun = true
          for (const { finish, message, usage } of events.filter((event) => event.kind === "reply")) {
            hasReplied = true
            open.note({ ...usageOf(usage), "gen_ai.response.finish_reasons": [reasonOf(finish)] })
            open.content(() => outputOf(message.content, finish))
          }
          return events
        }),
        Stream.onEnd(Effect.sync(() => hasReplied || open.fail("ProviderError.incomplete")))
      )
    })
  }
})

/** The result is the one that is recorded, after the transforms that may redact it. */
export const traceTool: Mounted["traceTool"] = ({ tools }, call, path) => {
  const tool = tools.get(call.name)
  // A name that no tool has is the model's own text.
  const name = tool === undefined ? "_OTHER" : call.name
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name,
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": call.id,
    "capstan.plugin": tool?.owner.plugin
  }
  return spanEffect({ name: `execute_tool ${name}`, attributes }, (open) => {
    noteSession(open)
    open.content(() => ({
      "gen_ai.tool.name": shortened(call.name),
      "gen_ai.tool.call.arguments": argumentsText(call.arguments)
    }))
    return Effect.tap(path, (result) =>
      Effect.sync(() => {
        open.note({ "capstan.tool.status": result?.status ?? "waiting" })
        if (result === undefined) return
        const text = shortened(textOf(result.content))
        open.content(() => ({ "gen_ai.tool.call.result": text }))
        if (result.status === "error") open.fail("tool_error", text)
      })
    )
  })
}

/** Code may pass what is not JSON, which is for the tool path to refuse. */
const argumentsText = (given: unknown) =>
  typeof given === "string" ? shortened(given) : Result.getOrUndefined(Result.map(snapshot(given), json))
