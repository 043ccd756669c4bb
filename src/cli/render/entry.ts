/** A tape's entries as a person reads them. */
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import { contentAsText } from "../../builtin/wording.ts"
import type { ErrorJson } from "../../core/Errors.ts"
import type { AssistantMessage, Message } from "../../core/Message.ts"
import { spentOn } from "../../core/Spent.ts"
import type { Entry } from "../../tape/Entry.ts"
import { waitedMs, workedMs } from "../../tape/report/steps.ts"
import { INTERRUPTED } from "../../tape/turns.ts"
import { isTimeNote } from "../../tape/search/words.ts"
import { printable } from "./text.ts"

type Row = readonly [label: string, text: string]

const ofPart = (part: AssistantMessage["content"][number]) => {
  if (part.type === "tool_call") return `→ ${part.name} ${part.arguments}`
  return part.type === "reasoning" ? `(reasoning) ${part.text}` : part.text
}

const ofMessage = (message: Message): Row => {
  if (message.role === "user") return ["user", contentAsText(message.content)]
  if (message.role === "assistant") return ["assistant", message.content.map(ofPart).join("\n")]
  return ["tool", `← ${message.name} ${message.status}: ${contentAsText(message.content)}`]
}

const because = (error: ErrorJson | undefined) => (error === undefined ? "" : `: ${error.message}`)
export const timeOf = (at: number) =>
  Option.match(DateTime.make(at), { onNone: () => `${at}`, onSome: DateTime.formatIso })

const ofEntry = (entry: Entry, waits: Set<string>): Row => {
  switch (entry.kind) {
    case "turn_started":
      return [
        "turn",
        `started ${timeOf(entry.at)}, agent ${entry.agent}${entry.parent ? `, child of session ${entry.parent.session}` : ""}`
      ]
    case "setup":
      return [
        "setup",
        `${entry.model}, tools: ${entry.tools.map(({ name }) => name).join(", ") || "none"}\n${entry.system}`
      ]
    case "message":
      if (entry.source === INTERRUPTED && entry.message.role === "assistant")
        return ["assistant", `${ofMessage(entry.message)[1]}\n(interrupted)`]
      if (entry.replacedBy) {
        const [role, text] = ofMessage(entry.message)
        return [role, `${text}\n(replaced by ${entry.replacedBy.join(", ")})`]
      }
      return entry.source === undefined
        ? ofMessage(entry.message)
        : ["note", `from ${entry.source}: ${ofMessage(entry.message)[1]}`]
    case "model_call": {
      const { inputTokens, outputTokens } = entry.usage
      const tokens = inputTokens === null ? "" : `, ${inputTokens} tokens in, ${outputTokens ?? "unknown"} out`
      const waited = waitedMs(entry) > 0 ? ` and a wait of ${waitedMs(entry)} ms` : ""
      const by = entry.answeredBy ? `, answered by ${entry.answeredBy}` : tokens
      return ["model", `${Math.round(workedMs(entry))} ms${waited}${by}${because(entry.error)}`]
    }
    case "tool_started":
      return ["tool", `started ${entry.name} ${JSON.stringify(entry.arguments)}`]
    case "tool_finished":
      return ofMessage({ ...entry, role: "tool" })
    case "turn_ended":
      return ["turn", entry.handedTo ? `handed to agent ${entry.handedTo}` : entry.status + because(entry.error)]
    case "residents":
      return ["residents", entry.contents.map(({ kind, content }) => `${kind}: ${contentAsText(content)}`).join("\n")]
    case "decision":
      return ["decision", JSON.stringify(entry.decision)]
    case "turn_resumed":
      return ["turn", `resumed ${timeOf(entry.at)}`]
    case "approval_requested":
      if (entry.waitsFor) return ["wait", `${entry.name}: ${entry.reason}`]
      return ["approval", `${entry.id} asked for ${entry.name} ${JSON.stringify(entry.arguments)}: ${entry.reason}`]
    case "approval_answered":
      if (waits.has(entry.id)) return ["wait", entry.approved ? `the event came: ${entry.reply}` : "the time is up"]
      return ["approval", `${entry.id} ${entry.approved ? "approved" : "denied"} ${entry.reply ?? entry.reason ?? ""}`]
    case "charged": {
      const what = entry.for === "plugin" ? "a plugin's call" : "a cancelled call"
      return ["model", `${what} to ${entry.model}, ${spentOn(entry).tokens} tokens`]
    }
    case "call_kept":
      return ["tool", `${entry.call.name} of an earlier turn ${entry.continues ? "goes on" : "still waits"}`]
    case "labelled":
      return ["label", entry.label === "child" ? `those of ${entry.source}` : `${entry.label}: ${entry.source}`]
    case "child_started":
      return [
        "child",
        `started ${entry.agent}${entry.backgroundBudget ? " in the background" : ""}, session ${entry.session}`
      ]
    case "child_ended": {
      const asks = (entry.pending ?? []).map((each) => `\n${each.id} asked for ${each.name}: ${each.reason}`).join("")
      return ["child", `${entry.status}, session ${entry.session}, ${entry.spent.steps} steps${asks}`]
    }
    case "hidden":
      return ["hidden", `entry ${entry.target} ${entry.reason ?? ""}`]
    case "state":
      return ["state", JSON.stringify(entry.values)]
    case "handled":
      return ["handled", `${entry.key} ${entry.status}${because(entry.error)}`]
    case "dropped":
      return ["dropped", `${entry.key}: ${entry.reason}`]
    case "anchor":
      return ["anchor", `${entry.name} ${JSON.stringify(entry.state) ?? ""}\n${entry.summary ?? ""}`]
    case "event":
      return ["event", `${entry.name} ${JSON.stringify(entry.data) ?? ""}`]
  }
}

/** Further lines are indented, so that no text can pass for an entry. A blank line comes between turns. */
const renderEntry = (entry: Entry, waits: Set<string>): string => {
  if (isTimeNote(entry)) return ""
  const [label, text] = ofEntry(entry, waits)
  const head = `${String(entry.position).padStart(4)}  ${label.padEnd(9)}  `
  const body = printable(text.trimEnd()).replaceAll("\n", `\n${" ".repeat(head.length)}`)
  return `${entry.kind === "turn_started" && entry.position > 0 ? "\n" : ""}${head}${body}\n`
}

/** Renders one tape's entries, in order. It remembers which ids are those of waits, which nobody approves or denies. */
export const entryRenderer = () => {
  const waits = new Set<string>()
  return (entry: Entry) => {
    const asks = entry.kind === "approval_requested" ? [entry] : entry.kind === "child_ended" ? entry.pending : []
    for (const { id, waitsFor } of asks ?? []) if (waitsFor) waits.add(id)
    return renderEntry(entry, waits)
  }
}
