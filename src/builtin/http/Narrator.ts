/** Makes events of a tape's entries. The same entries always give the same events, so a cursor can name one. */
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { addUsage, type AssistantMessage, callsOf, textOf, type ToolCallPart, type Usage } from "../../core/index.ts"
import { type Entry, type EntryOf, pendingIn } from "../../tape/index.ts"
import { withoutUnknownDetails } from "./errors.ts"
import type { SessionEvent } from "./SessionEvent.ts"

const hasFrom = Schema.is(Schema.Struct({ from: Schema.Natural }))
export const decodeJson = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Json))

/** The key that a client knows an inbox item by: a message's own, or the id of the call that was answered. */
const sendersKey = (inboxKey = "") => /^(?:message|resume|returned):(.*)$/s.exec(inboxKey)?.[1]

/** A call that failed with no reply used nothing. A reply that was discarded was still paid for. */
const usagesOf = ({ error, retries = [], usage }: EntryOf<"model_call">) => [
  ...retries.flatMap(({ charge }) => charge?.usage ?? []),
  ...(error && usage.inputTokens === null ? [] : [usage])
]

export const usageIn = (entries: ReadonlyArray<Entry>, before: Usage = { inputTokens: 0, outputTokens: 0 }) =>
  entries
    .flatMap((each) => (each.kind === "model_call" ? usagesOf(each) : each.kind === "charged" ? each.usage : []))
    .reduce(addUsage, before)

const called = ({ id, name, arguments: text }: ToolCallPart): SessionEvent => ({
  kind: "tool_call",
  id,
  name,
  arguments: Option.getOrElse(decodeJson(text.trim() || "{}"), () => text)
})

const replied = (message: AssistantMessage, source: string | undefined): Array<SessionEvent> => {
  const content = textOf(message.content)
  const reasoning = message.content.map((part) => (part.type === "reasoning" ? part.text : "")).join("") || undefined
  const calls = callsOf(message).map(called)
  return content || reasoning ? [{ kind: "message", role: "assistant", content, reasoning, source }, ...calls] : calls
}

const said = ({ key, message, source }: EntryOf<"message">): Array<SessionEvent> => {
  if (message.role === "assistant") return replied(message, source)
  // The time that the `schedule` built-in tells the model is no part of what was said.
  if (source === "schedule/time") return []
  const { content } = message
  return message.role === "user"
    ? [{ kind: "message", role: "user", content, source, key: sendersKey(key) }]
    : [{ kind: "tool_result", id: message.callId, name: message.name, status: message.status, content }]
}

/** If this entry records a rewind, the position from which entries no longer count. */
export const rewoundFrom = (entry: Entry) =>
  entry.kind === "event" && entry.name === "tape.rewound" && hasFrom(entry.data) ? entry.data.from : undefined

/** Give it every entry in order, from the start of a turn. */
export class Narrator {
  /** The entries of the last turn. */
  turn: Array<Entry> = []
  /** Where the last reply or ending is. A delta from before that has been told in full. */
  closedAt = -1
  readonly #shown: typeof withoutUnknownDetails

  constructor(shown = withoutUnknownDetails) {
    this.#shown = shown
  }

  get #key() {
    return this.turn[0]?.kind === "turn_started" ? this.turn[0].key : undefined
  }

  #final({ error, output, status, truncated }: EntryOf<"turn_ended">): Array<SessionEvent> {
    if (status === "interrupted") return []
    const reply = this.turn.findLast((entry) => entry.kind === "message" && entry.message.role === "assistant")
    const text = status === "failed" ? "" : (output ?? (reply?.kind === "message" ? textOf(reply.message.content) : ""))
    const totals = { pending: pendingIn(this.turn), usage: usageIn(this.turn), ...(truncated && { truncated }) }
    return [{ kind: "final", status, key: this.#key, text, ...totals, ...(error && { error: this.#shown(error) }) }]
  }

  tell(entry: Entry): Array<SessionEvent> {
    if (entry.kind === "turn_started") this.turn = []
    this.turn.push(entry)
    switch (entry.kind) {
      case "turn_started":
      case "turn_resumed":
        return [{ kind: "started", turn: entry.turn, key: this.#key }]
      case "message":
        if (entry.message.role === "assistant") this.closedAt = entry.position
        return said(entry)
      case "call_kept":
        return entry.continues ? [called(entry.call)] : []
      case "model_call":
        return entry.error ? [] : [{ kind: "usage", ...entry.usage }]
      case "turn_ended":
        this.closedAt = entry.position
        return this.#final(entry)
      case "handled":
      case "dropped": {
        const key = sendersKey(entry.key)
        if (key === undefined) return []
        return entry.kind === "handled"
          ? [{ kind: "handled", key, status: entry.status, ...(entry.error && { error: this.#shown(entry.error) }) }]
          : [{ kind: "handled", key, status: "dropped", reason: entry.reason }]
      }
      default:
        return []
    }
  }
}
