/** Makes AG-UI's events of a turn's. */
import * as Arr from "effect/Array"
import type * as AgUi from "effect/ai/AgUiSchema"
import { type Pending, textOf } from "../../../core/index.ts"
import type { Step } from "../exchange.ts"
import type { EventOf, Outcome } from "../SessionEvent.ts"

type Events = Array<AgUi.Event>

const interruptOf = ({ id, needsReply, reason, ...call }: Pending): AgUi.Interrupt => ({
  id,
  reason: needsReply ? "input_required" : "confirmation",
  message: reason,
  metadata: call,
  responseSchema: {
    type: "object",
    properties: { approved: { type: "boolean" }, [needsReply ? "reply" : "reason"]: { type: "string" } },
    required: ["approved"]
  }
})

export class AgUiRun {
  readonly #input: AgUi.RunAgentInput
  /** The messages that this run has added for good. */
  readonly #added: Array<AgUi.Message> = []
  /** What is being streamed. */
  #open: { readonly kind: "text" | "reasoning"; readonly messageId: string } | undefined
  /** The text that has been streamed since the last whole reply. */
  #draft: Array<{ readonly id: string; content: string }> = []
  #lastSaid: string | undefined
  /** The calls of the client's own tools that have no result. */
  readonly #lent: Set<string>
  /** The calls that the client has, and those that it has given a result. Neither is told again. */
  readonly #known: ReadonlySet<string>
  readonly #settled: ReadonlySet<string>
  /** The run sends a message, and does not carry a turn on. */
  readonly #beginsTurn: boolean
  #count = 0

  constructor(input: AgUi.RunAgentInput) {
    this.#input = input
    this.#known = new Set(
      input.messages.flatMap((each) => (each.role === "assistant" && each.toolCalls?.map(({ id }) => id)) || [])
    )
    this.#settled = new Set(input.messages.flatMap((each) => (each.role === "tool" ? each.toolCallId : [])))
    const last = input.messages.findLast(({ role }) => role === "user" || role === "assistant")
    this.#beginsTurn = last?.role === "user" && !input.resume?.length
    const open = last?.role === "assistant" ? last.toolCalls?.filter(({ id }) => !this.#settled.has(id)) : []
    this.#lent = new Set(open?.filter((call) => this.#isLent(call.function.name)).map(({ id }) => id))
  }

  #isLent(name: string) {
    return this.#input.tools.some((tool) => tool.name === name)
  }

  #newId() {
    return `${this.#input.runId}-${++this.#count}`
  }

  #close(): Events {
    const open = this.#open
    this.#open = undefined
    if (open === undefined) return []
    const { kind, messageId } = open
    return kind === "text"
      ? [{ type: "TEXT_MESSAGE_END", messageId }]
      : [
          { type: "REASONING_MESSAGE_END", messageId },
          { type: "REASONING_END", messageId }
        ]
  }

  #stream(kind: "text" | "reasoning", delta: string): Events {
    if (delta === "") return []
    const events = this.#open?.kind === kind ? [] : this.#close()
    const isNew = this.#open === undefined
    const { messageId } = (this.#open ??= { kind, messageId: this.#newId() })
    if (kind === "reasoning") {
      if (isNew)
        events.push({ type: "REASONING_START", messageId }, { type: "REASONING_MESSAGE_START", messageId, role: kind })
      return [...events, { type: "REASONING_MESSAGE_CONTENT", messageId, delta }]
    }
    if (isNew) {
      events.push({ type: "TEXT_MESSAGE_START", messageId, role: "assistant" })
      this.#draft.push({ id: messageId, content: "" })
    }
    this.#draft.at(-1)!.content += delta
    return [...events, { type: "TEXT_MESSAGE_CONTENT", messageId, delta }]
  }

  /** The only way to take text back is to send the conversation without it. */
  #retract(): Events {
    if (this.#draft.splice(0).length === 0) return this.#close()
    return [...this.#close(), { type: "MESSAGES_SNAPSHOT", messages: [...this.#input.messages, ...this.#added] }]
  }

  /** Makes what has been streamed into this text. */
  #settle(text: string): Events {
    const streamed = this.#draft.map(({ content }) => content).join("")
    const events = text.startsWith(streamed)
      ? this.#stream("text", text.slice(streamed.length))
      : [...this.#retract(), ...this.#stream("text", text)]
    for (const each of this.#draft.splice(0)) this.#added.push({ ...each, role: "assistant" })
    this.#lastSaid = text
    return [...events, ...this.#close()]
  }

  #call({ id, name, arguments: given }: EventOf<"tool_call">): Events {
    const before = this.#retract()
    if (this.#known.has(id)) return before
    if (this.#isLent(name)) this.#lent.add(id)
    const delta = typeof given === "string" ? given : JSON.stringify(given)
    const last = this.#added.at(-1)
    const parent: AgUi.AssistantMessage = last?.role === "assistant" ? last : { id: this.#newId(), role: "assistant" }
    if (parent === last) this.#added.pop()
    const call = { id, type: "function", function: { name, arguments: delta } } as const
    this.#added.push({ ...parent, toolCalls: [...(parent.toolCalls ?? []), call] })
    return [
      ...before,
      { type: "TOOL_CALL_START", toolCallId: id, toolCallName: name, parentMessageId: parent.id },
      { type: "TOOL_CALL_ARGS", toolCallId: id, delta },
      { type: "TOOL_CALL_END", toolCallId: id }
    ]
  }

  #end({ error, pending, reason, status, text }: Outcome): Events {
    const { runId, threadId } = this.#input
    if (status === "failed" || status === "dropped") {
      const message = error?.message ?? reason ?? "The turn failed."
      return [...this.#retract(), { type: "RUN_ERROR", code: error?.kind ?? status, message }]
    }
    const events = status === "done" && text !== this.#lastSaid ? this.#settle(text) : this.#retract()
    const interrupts = pending.map(interruptOf)
    const pendingToolCallIds = [...this.#lent]
    const outcome: AgUi.RunFinishedOutcome = Arr.isArrayNonEmpty(interrupts)
      ? { type: "interrupt", interrupts }
      : status === "cancelled"
        ? { type: "cancelled" }
        : { type: "success", ...(pendingToolCallIds.length > 0 && { pendingToolCallIds }) }
    return [...events, { type: "RUN_FINISHED", threadId, runId, outcome }]
  }

  take(step: Step): Events {
    switch (step.kind) {
      case "text":
      case "reasoning":
        return this.#stream(step.kind, step.delta)
      case "error":
      case "started":
        return this.#retract()
      case "message":
        return step.role === "assistant" ? this.#settle(textOf(step.content)) : []
      case "tool_call":
        return this.#call(step)
      case "tool_result": {
        this.#lent.delete(step.id)
        // A new turn tells the model that an earlier call still waits. The client would send that back as the result.
        if (this.#settled.has(step.id) || (this.#beginsTurn && this.#known.has(step.id))) return []
        const message = { role: "tool", toolCallId: step.id, content: textOf(step.content) } as const
        const id = this.#newId()
        this.#added.push({ ...message, id })
        return [{ type: "TOOL_CALL_RESULT", messageId: id, ...message }]
      }
      case "outcome":
        return this.#end(step.outcome)
      default:
        return []
    }
  }
}
