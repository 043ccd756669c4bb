/** What a scripted model does for one request. */
import type * as Tool from "effect/ai/Tool"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { ProviderError, type ProviderReason } from "../core/Errors.ts"
import type { AssistantMessage } from "../core/Message.ts"
import type { FinishReason, ModelReply } from "../core/ModelRequest.ts"
import type { DeltaEvent } from "../core/StreamEvent.ts"
import { unknownUsage, type Usage } from "../core/Usage.ts"
import { wireName } from "../core/text/wireName.ts"
import type { Change } from "./explore/mutations.ts"

export type Path = ReadonlyArray<string | number>

/** Where a value comes from. `refused` is the arguments of denied calls, and `elsewhere` the results and arguments of other sessions. */
export type Source = "result" | "argument" | "prompt" | "description" | "refused" | "elsewhere"

/** A reference to a value, which keeps its meaning when the ids of a run change. With no such value, it does nothing. */
export interface Use {
  /** The string or number in the arguments that it replaces. */
  readonly path: Path
  readonly from: Source
  /** Which of that source's values, from 0, with the likeliest for this parameter first. */
  readonly pick?: number | undefined
  readonly change?: Change | undefined
  /** The `pick` of the second value, for a change that joins two. The first value is not counted. */
  readonly second?: number | undefined
  /** The source of the second value. The default is `from`. */
  readonly secondFrom?: Source | undefined
}

/** A tool call in a scripted reply. Arguments that are a string are sent as the raw text. `id` is the provider's. */
export interface Call {
  readonly name: string
  readonly arguments?: Schema.Json | undefined
  readonly id?: string | undefined
  /** In a simulation, values that the model has seen, to put in place of some of the arguments. */
  readonly uses?: ReadonlyArray<Use> | undefined
}

/**
 * A scripted model reply with every detail. The model streams its reasoning and text, stalls, and then fails or ends.
 */
export interface Full {
  readonly reasoning?: string | undefined
  readonly text?: string | undefined
  /** In a simulation, the text ends with the tool result that is this many before the latest. */
  readonly quotesResult?: number | undefined
  readonly calls?: ReadonlyArray<Call> | undefined
  readonly usage?: Usage | undefined
  readonly finish?: FinishReason | undefined
  readonly stall?: Duration.Input | undefined
  readonly fail?: ProviderReason | undefined
}

/** A scripted model reply: plain text, or an object that can also hold tool calls, usage or a failure. */
export type Reply = string | Full

/** Makes a scripted reply that calls one tool, with its arguments as JSON. */
export const call = <T extends Tool.Any>(tool: T, args?: Tool.ParametersEncoded<T>): Full => ({
  calls: [{ name: tool.name, arguments: args as Schema.Json }] // A tool's encoded parameters are what a model writes.
})

export const MODEL_ID = "test:scripted"

export const play = (reply: Reply): Stream.Stream<DeltaEvent | ModelReply, ProviderError> => {
  const { reasoning = "", text = "", calls = [], ...rest }: Full = typeof reply === "string" ? { text: reply } : reply
  const said = [{ type: "reasoning", text: reasoning } as const, { type: "text", text } as const].filter(
    (part) => part.text !== ""
  )
  const content: AssistantMessage["content"] = [
    ...said,
    ...calls.map(({ name, arguments: given = {}, id }, index) => ({
      type: "tool_call" as const,
      id: id ?? `call_${index}`,
      name: wireName(name),
      arguments: typeof given === "string" ? given : JSON.stringify(given)
    }))
  ]
  const deltas = said.map(({ type, text: delta }): DeltaEvent => ({ kind: type, delta }))
  const { usage = unknownUsage, finish = calls.length > 0 ? "tool_calls" : "stop", stall, fail } = rest
  const whole: ModelReply = { kind: "reply", message: { role: "assistant", content, model: MODEL_ID }, finish, usage }
  if (stall === undefined && fail === undefined) return Stream.fromArray<DeltaEvent | ModelReply>([...deltas, whole])
  const end =
    fail === undefined
      ? Effect.succeed(whole)
      : new ProviderError({ reason: fail, message: `The scripted model failed: ${fail}.` })
  return Stream.concat(Stream.fromArray(deltas), Stream.fromEffect(Effect.andThen(Effect.sleep(stall ?? 0), end)))
}
