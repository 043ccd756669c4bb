/** An offline model whose replies are scripted, for trying Capstan out, for examples and for tests. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { ProviderError } from "../core/Errors.ts"
import { type AssistantMessage, textOf } from "../core/Message.ts"
import type { ModelReply, ModelRequest } from "../core/ModelRequest.ts"
import { didYouMean } from "../core/text/nearest.ts"
import type { DeltaEvent } from "../core/StreamEvent.ts"
import { unknownUsage } from "../core/Usage.ts"
import { wireName } from "../core/text/wireName.ts"
import { Model } from "../stage/Model.ts"

/** A scripted tool call. `arguments` that are a string are sent as the raw text. */
export interface Call {
  readonly name: string
  readonly arguments?: Schema.Json | undefined
}

/** A scripted reply: text, tool calls, or both. */
export type Reply = string | { readonly text?: string | undefined; readonly calls?: ReadonlyArray<Call> | undefined }

/** The options of `Demo.layer`. */
export interface Options {
  /** The `ID` in the model's id, `demo:ID`. The default is `scripted`. */
  readonly model?: string | undefined
  /** One reply for each model call, in order, or a function that makes them. The default echoes the message. */
  readonly script?: ReadonlyArray<Reply> | ((request: ModelRequest) => Reply) | undefined
}

const echo = ({ messages }: ModelRequest): Reply => {
  const at = messages.findLastIndex((message) => message.role === "user" && !message.transient)
  // It counts replies, since resident content and recalled notes would swell a count of messages.
  const earlier = messages.filter(({ role }) => role === "assistant").length
  const seen = `${earlier} earlier ${earlier === 1 ? "reply" : "replies"}`
  return `[demo model, scripted reply] You said: "${textOf(messages[at]?.content ?? "")}". I can see ${seen}.`
}

const play = (reply: Reply, model: string): Stream.Stream<DeltaEvent | ModelReply> => {
  const { calls = [], text = "" } = typeof reply === "string" ? { text: reply } : reply
  const content: AssistantMessage["content"] = [
    ...(text === "" ? [] : [{ type: "text", text } as const]),
    ...calls.map(({ arguments: given = {}, name }, index) => ({
      type: "tool_call" as const,
      id: `demo_${index}`,
      name: wireName(name),
      arguments: typeof given === "string" ? given : JSON.stringify(given)
    }))
  ]
  const finish = calls.length > 0 ? "tool_calls" : "stop"
  const words = text.match(/\S+\s*|\s+/g) ?? []
  return Stream.fromArray<DeltaEvent | ModelReply>([
    ...words.map((delta) => ({ kind: "text", delta }) as const),
    { kind: "reply", message: { role: "assistant", content, model }, finish, usage: unknownUsage }
  ])
}

/** A list of replies never reads a tool's result, so its next reply would hide that a call could not run. */
const warnOfUnknownTools = (reply: Reply, { tools }: ModelRequest) => {
  const names = tools.map(({ name }) => name)
  const unknown = (typeof reply === "string" ? [] : (reply.calls ?? [])).filter(
    (call) => !names.some((name) => wireName(name) === wireName(call.name))
  )
  return Effect.forEach(unknown, ({ name }) => {
    const advice = didYouMean(name, names) || " Is the tool's plugin in the agent's plugins?"
    return Effect.logWarning(`The demo model's script calls "${name}", but the agent offers no such tool.${advice}`)
  })
}

/**
 * Provides a scripted `Model` that needs no network or key. A list of replies starts again each time that the Layer is
 * built, and the model fails when the list runs out. It warns if the list calls a tool that the agent does not offer.
 *
 * @example
 * const model = Demo.layer({ script: [{ calls: [{ name: Refund.name, arguments: { id: 7, amount: 20 } }] }, "Done."] })
 */
export const layer = ({ model = "scripted", script = echo }: Options = {}): Layer.Layer<Model> =>
  Layer.sync(Model, () => {
    let calls = 0
    return {
      id: `demo:${model}`,
      settings: script,
      stream: (request) =>
        Stream.suspend(() => {
          const reply = typeof script === "function" ? script(request) : script[calls++]
          if (reply === undefined) {
            const message = `The demo model's script has no reply for call ${calls}. Add one to it.`
            return Stream.fail(new ProviderError({ reason: "invalid-request", message }))
          }
          const played = play(reply, `demo:${request.model ?? model}`)
          return typeof script === "function" ? played : Stream.onStart(played, warnOfUnknownTools(reply, request))
        })
    }
  })
