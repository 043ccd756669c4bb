/** The spans that the OpenTelemetry GenAI conventions name: a turn, an attempt at a model call, and a tool call. */
import type { WellKnownProviderName } from "effect/ai/Telemetry"
import { Clock } from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type { TurnError } from "../../core/Errors.ts"
import { textOf } from "../../core/Message.ts"
import type { ModelRequest } from "../../core/ModelRequest.ts"
import type { TurnResult } from "../../core/TurnResult.ts"
import type { Usage } from "../../core/Usage.ts"
import type { Link } from "../../stage/middleware.ts"
import { Model, type ModelService } from "../../stage/Model.ts"
import type { Owner } from "../../stage/Owner.ts"
import { leave, type Services } from "../../stage/pluginScope.ts"
import type { ModelEvent } from "../../stage/retry.ts"
import { hasTracer, type OpenSpan, spanEffect, spanStream } from "../../stage/span.ts"
import { Turn, type TurnFields } from "../../stage/Turn.ts"
import { type Attempt, statusOf } from "../Attempt.ts"
import { snapshot } from "../tools/arguments.ts"
import type { PathResult } from "../tools/results.ts"
import { inputOf, outputOf, reasonOf, requestOf } from "./spanContent.ts"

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

const noteSession = (open: OpenSpan) =>
  open.note({ "gen_ai.conversation.id": Context.getOrUndefined(open.services, Turn)?.session })

/** Puts a turn's session and id on its span, as each becomes known. */
export const noteTurn = ({ id, namespace, session }: TurnFields) =>
  Effect.contextWith((services: Services) =>
    hasTracer(services)
      ? Effect.annotateCurrentSpan({
          "gen_ai.conversation.id": session,
          "capstan.namespace": namespace,
          "capstan.turn.id": id
        })
      : Effect.void
  )

export const traceTurn = <E, R>(
  { agent: { model, name }, meter, turn }: Attempt,
  work: Effect.Effect<TurnResult, E, R>
) => {
  const ended = (open: OpenSpan, exit: Exit.Exit<TurnResult, E>) => {
    const { cost, usage } = meter.total
    open.note({ ...usageOf(usage), "capstan.turn.status": statusOf(exit), "capstan.turn.cost": cost || undefined })
    if (Exit.isFailure(exit)) return
    const { output, prompt, status } = exit.value
    open.content(() => ({
      ...inputOf([{ role: "user", content: prompt }]),
      ...(status === "done" && outputOf(output, "stop"))
    }))
  }
  return Effect.contextWith((services: Services) => {
    if (!hasTracer(services)) return work
    const attributes = { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, ...modelOf(model.id) }
    return spanEffect({ name: `invoke_agent ${name}`, attributes }, (open) =>
      Effect.onExit(Effect.andThen(noteTurn(turn), work), (exit) => Effect.sync(() => ended(open, exit)))
    )
  })
}

/** The innermost middleware of `ModelCall`. Each attempt, on whichever model is in context, gets a span. */
export const tracingModel: Link<ModelRequest, Stream.Stream<ModelEvent, TurnError>> = {
  run: (request, next, _stop, services) =>
    hasTracer(services)
      ? Stream.provideService(next(request), Model, traceModel(Context.getUnsafe(leave(services), Model)))
      : next(request)
}

export const traceModel = (model: ModelService): ModelService => ("isTraced" in model ? model : withSpans(model))

const withSpans = (model: ModelService): ModelService & { readonly isTraced: true } => ({
  isTraced: true,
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

interface TracedCall {
  readonly id: string
  readonly name: string
  readonly arguments: unknown
}

/** Puts a span around a call's whole path. `owner` is its tool's, and a call that waits has no result. */
export const traceTool = <A extends PathResult | undefined, E, R>(
  owner: Owner | undefined,
  call: TracedCall,
  path: Effect.Effect<A, E, R>
) => Effect.contextWith((services: Services) => (hasTracer(services) ? toolSpan(owner, call, path) : path))

/** The result is the one that is recorded, after the transforms that may redact it. */
const toolSpan = <A extends PathResult | undefined, E, R>(
  owner: Owner | undefined,
  call: TracedCall,
  path: Effect.Effect<A, E, R>
) => {
  // A name that no tool has is the model's own text.
  const name = owner === undefined ? "_OTHER" : call.name
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": name,
    "gen_ai.tool.type": "function",
    "gen_ai.tool.call.id": call.id,
    "capstan.plugin": owner?.plugin
  }
  return spanEffect({ name: `execute_tool ${name}`, attributes }, (open) => {
    noteSession(open)
    open.content(() => ({
      "gen_ai.tool.name": call.name,
      "gen_ai.tool.call.arguments": argumentsText(call.arguments)
    }))
    return Effect.tap(path, (result) =>
      Effect.sync(() => {
        open.note({ "capstan.tool.status": result?.status ?? "waiting" })
        if (result === undefined) return
        const text = textOf(result.content)
        open.content(() => ({ "gen_ai.tool.call.result": text }))
        if (result.status === "error") open.fail("tool_error", text)
      })
    )
  })
}

/** Code may pass what is not JSON, which is for the tool path to refuse. */
const argumentsText = (given: unknown) => (typeof given === "string" ? given : Result.getOrUndefined(snapshot(given)))
