/** A request as the row of parts that a provider caches a prefix of, and how two such rows differ. */
import * as Schema from "effect/Schema"
import * as TextDiff from "effect/TextDiff"
import { isDeepStrictEqual } from "node:util"
import type { Message } from "../../core/Message.ts"
import type { ModelRequest, ToolSpec } from "../../core/ModelRequest.ts"

export interface Part {
  readonly section: "tools" | "system" | "messages"
  /** Its place in its section. */
  readonly index: number
  readonly label: string
  readonly value: ToolSpec | string | Message
  readonly replacedBy?: ReadonlyArray<string> | undefined
}

const labelOf = (message: Message) => {
  if (message.role === "tool") return `result of ${message.name} (${message.status})`
  return message.role === "user" && message.transient ? "reminder" : message.role
}

export const partsOf = ({ messages, system, tools }: ModelRequest): Array<Part> => [
  ...tools.map((value, index): Part => ({ section: "tools", index, label: `tool ${value.name}`, value })),
  { section: "system", index: 0, label: "system", value: system },
  ...messages.map((value, index): Part => ({ section: "messages", index, label: labelOf(value), value }))
]

export const isSame = (a: Part | undefined, b: Part | undefined) =>
  a?.value === b?.value || (a?.label === b?.label && isDeepStrictEqual(a?.value, b?.value))

const textOf = ({ value }: Part): string => {
  if (typeof value === "string") return value
  if (!("role" in value)) return `${value.description ?? ""}\n${JSON.stringify(value.parameters, undefined, 2)}`.trim()
  if (typeof value.content === "string") return value.content
  const pieces = value.content.map((piece) => {
    if (piece.type === "tool_call") return `→ ${piece.name} ${piece.arguments}`
    if ("data" in piece) return `[${piece.type}: ${piece.mediaType}, ${piece.data.length} characters]`
    return piece.type === "reasoning" ? `(reasoning) ${piece.text}` : piece.text
  })
  return pieces.join("\n")
}

/** One part, against another request. One that has `changed` has a unified `diff`. */
export const Change = Schema.Struct({
  change: Schema.Literals(["same", "added", "removed", "changed"]),
  label: Schema.String,
  text: Schema.String,
  diff: Schema.optional(Schema.String),
  /** Who had made this prompt, reply or result out of another, before it was recorded. */
  replacedBy: Schema.optional(Schema.Array(Schema.String))
})
export type Change = typeof Change.Type

const MOST_EDITS = 200

const as = (change: Change["change"], part: Part): Change => ({
  change,
  label: part.label,
  text: textOf(part),
  ...(part.replacedBy && { replacedBy: part.replacedBy })
})

const changed = (before: Part, after: Part): Change => {
  // A change may lie in what the text leaves out, such as an image's data.
  const show = textOf(before) === textOf(after) ? ({ value }: Part) => JSON.stringify(value, undefined, 2) : textOf
  const edits = TextDiff.lines(`${show(before)}\n`, `${show(after)}\n`, { maxEdits: MOST_EDITS })
  return { ...as("changed", after), diff: TextDiff.unified(edits).replace(/^--- .*\n\+\+\+ .*\n/, "") }
}

/** Parts that take each other's place, one for one and under the same labels, have changed. */
export const compare = (before: ReadonlyArray<Part>, after: ReadonlyArray<Part>): Array<Change> => {
  const edits = TextDiff.diffWith<Part>(isSame)(before, after, { maxEdits: MOST_EDITS })
  return edits.flatMap(({ _tag, items }, at) => {
    if (_tag === "Equal") return items.map((part) => as("same", part))
    if (_tag === "Insert" && edits[at - 1]?._tag === "Delete") return []
    const next = edits[at + 1]
    const [gone, come] = _tag === "Insert" ? [[], items] : [items, next?._tag === "Insert" ? next.items : []]
    const unpaired = gone.findIndex(({ label }, index) => label !== come[index]?.label)
    const pairs = unpaired === -1 ? gone.length : unpaired
    return [
      ...gone.map((part, index) => (index < pairs ? changed(part, come[index]!) : as("removed", part))),
      ...come.slice(pairs).map((part) => as("added", part))
    ]
  })
}
