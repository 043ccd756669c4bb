/** Makes the chunks of the AI SDK's UI message stream from a turn's events. A turn is one assistant message. */
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { type Content, type Pending, textOf } from "../../../core/index.ts"
import type { Step } from "../exchange.ts"
import { decodeJson } from "../Narrator.ts"
import type { EventOf, Outcome } from "../SessionEvent.ts"
import type { Chunk, UiMessage } from "./UiMessage.ts"

type Chunks = Array<Chunk>

/** A call that the client shows with no result. */
interface OpenCall {
  readonly name: string
  readonly input: unknown
  readonly approval?: { readonly id: string; readonly approved?: boolean | undefined } | undefined
}

/** The tape has a result as the text that the model reads. An object or an array is given back as one. */
export const outputOf = (content: Content) =>
  typeof content === "string"
    ? Option.getOrElse(Option.filter(decodeJson(content), Predicate.isObjectKeyword), () => content)
    : content

export class UiMessageRun {
  readonly #isContinued: boolean
  readonly #calls = new Map<string, OpenCall>()
  #turn: string | undefined
  /** The step holds a reply that is being streamed, a whole reply, or a reply and its calls. `over` takes no more. */
  #step: "none" | "draft" | "reply" | "calls" | "over" = "none"
  #draft = { text: "", reasoning: "" }
  #open: { readonly kind: "text" | "reasoning"; readonly id: string } | undefined
  #lastSaid: string | undefined
  #count = 0

  /** `continued` is the client's message that this run adds to. */
  constructor(continued?: UiMessage) {
    this.#isContinued = continued !== undefined
    for (const { approval, input, state, text, toolCallId, type } of continued?.parts ?? []) {
      if (type === "text") this.#lastSaid = text
      if (toolCallId !== undefined && (state === "input-available" || state?.startsWith("approval-")))
        this.#calls.set(toolCallId, { name: type.replace(/^tool-/, ""), input, approval })
    }
  }

  #close(): Chunks {
    const open = this.#open
    this.#open = undefined
    return open ? [{ type: `${open.kind}-end`, id: open.id }] : []
  }

  #endStep(): Chunks {
    const wasOpen = this.#step !== "none"
    this.#step = "none"
    return wasOpen ? [...this.#close(), { type: "finish-step" }] : []
  }

  #beginStep(): Chunks {
    if (this.#step === "draft") return []
    const ending = this.#endStep()
    this.#step = "draft"
    this.#draft = { text: "", reasoning: "" }
    return [...ending, { type: "start-step" }]
  }

  #stream(kind: "text" | "reasoning", delta: string): Chunks {
    if (delta === "") return []
    const chunks = this.#beginStep()
    if (this.#open?.kind !== kind) {
      chunks.push(...this.#close())
      this.#open = { kind, id: String(++this.#count) }
      chunks.push({ type: `${kind}-start`, id: this.#open.id })
    }
    this.#draft[kind] += delta
    return [...chunks, { type: `${kind}-delta`, id: this.#open.id, delta }]
  }

  #retract(): Chunks {
    if (this.#step !== "draft" || !(this.#draft.text || this.#draft.reasoning)) return []
    this.#draft = { text: "", reasoning: "" }
    return [...this.#close(), { type: "reset-step" }]
  }

  /** Makes what has been streamed into this reply. A client that reconnects has missed the start of it. */
  #settle(text: string, reasoning?: string): Chunks {
    const chunks = this.#beginStep()
    if (!text.startsWith(this.#draft.text) || (reasoning ?? this.#draft.reasoning) !== this.#draft.reasoning)
      chunks.push(...this.#retract(), ...this.#stream("reasoning", reasoning ?? ""))
    chunks.push(...this.#stream("text", text.slice(this.#draft.text.length)), ...this.#close())
    this.#step = "reply"
    this.#lastSaid = text
    return chunks
  }

  #call(toolCallId: string, name: string, input: Schema.Json): Chunks {
    if (this.#calls.has(toolCallId)) return []
    // Reasoning that was streamed, and is not recorded, may stay.
    const chunks = this.#step === "draft" && this.#draft.text ? this.#retract() : this.#close()
    if (this.#step === "none" || this.#step === "over") chunks.push(...this.#beginStep())
    this.#step = "calls"
    this.#calls.set(toolCallId, { name, input })
    return [...chunks, { type: "tool-input-available", toolCallId, toolName: name, input }]
  }

  /** The client fails on the result of a call that is not in this message. */
  #result({ content, id: toolCallId, status }: Pick<EventOf<"tool_result">, "content" | "id" | "status">): Chunks {
    const call = this.#calls.get(toolCallId)
    if (this.#step === "calls") this.#step = "over"
    if (call === undefined) return []
    this.#calls.delete(toolCallId)
    if (status === "ok") return [{ type: "tool-output-available", toolCallId, output: outputOf(content) }]
    return call.approval?.approved === false
      ? [{ type: "tool-output-denied", toolCallId }]
      : [{ type: "tool-output-error", toolCallId, errorText: textOf(content) }]
  }

  /** A request that is no call of this message, such as a child's, is shown as a call that has the request's id. */
  #ask({ arguments: input, id, name, reason, ...approvalDescriptor }: Pending): Chunks {
    const calls = [...this.#calls]
    const [toolCallId = id] =
      calls.find(([, { approval }]) => approval?.id === id) ??
      calls.find(
        ([, call]) => !approvalDescriptor.agent && !call.approval && isDeepStrictEqual(call, { name, input })
      ) ??
      []
    // The client sends answers by itself only when nothing else in the last step is open.
    if (
      !this.#calls.has(toolCallId) &&
      calls.every(([key, { approval }]) => key !== approval?.id) &&
      this.#step !== "none"
    )
      this.#step = "over"
    const chunks = this.#call(toolCallId, name, input)
    this.#calls.set(toolCallId, { name, input, approval: { id } })
    return [...chunks, { type: "tool-approval-request", approvalId: id, toolCallId, reason, approvalDescriptor }]
  }

  /** Closes each such stand-in that the client has answered. */
  #answered(): Chunks {
    return [...this.#calls].flatMap(([id, { approval }]) =>
      approval?.id === id && approval.approved !== undefined
        ? this.#result({ id, status: approval.approved ? "ok" : "denied", content: "Approved." })
        : []
    )
  }

  #end({ error, pending, reason, status, text, truncated }: Outcome): Chunks {
    const chunks = [...this.#retract(), ...this.#answered()]
    if (status === "failed" || status === "dropped")
      return [...chunks, { type: "error", errorText: error?.message ?? reason ?? "The turn failed." }]
    if (status === "done" && text !== (this.#lastSaid ?? "")) {
      // The turn's answer takes the place of the model's last reply.
      if (this.#step === "reply") this.#step = "draft"
      chunks.push(...this.#settle(text))
    }
    chunks.push(...pending.flatMap((each) => this.#ask(each)), ...this.#endStep())
    const finishReason = status === "waiting" ? "tool-calls" : truncated ? "length" : "stop"
    return [...chunks, status === "cancelled" ? { type: "abort" } : { type: "finish", finishReason }]
  }

  #start(turn: string): Chunks {
    const chunks = this.#retract()
    if (this.#isContinued || turn === this.#turn) return chunks
    chunks.push(...this.#endStep())
    this.#turn = turn
    this.#lastSaid = undefined
    this.#calls.clear()
    return [...chunks, { type: "start", messageId: turn }]
  }

  take(step: Step): Chunks {
    switch (step.kind) {
      case "started":
        return this.#start(step.turn)
      case "text":
      case "reasoning":
        return this.#stream(step.kind, step.delta)
      case "error":
        return this.#retract()
      case "message":
        return step.role === "assistant" ? this.#settle(textOf(step.content), step.reasoning) : []
      case "tool_call":
        return this.#call(step.id, step.name, step.arguments)
      case "progress":
        return this.#calls.has(step.id)
          ? [{ type: "tool-output-available", toolCallId: step.id, output: outputOf(step.content), preliminary: true }]
          : []
      case "tool_result":
        return this.#result(step)
      case "outcome":
        return this.#end(step.outcome)
      default:
        return []
    }
  }
}
