/** A tape, arranged as the page shows it. */
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { type CallRecord, callsIn } from "../../tape/report/calls.ts"
import { INTERRUPTED } from "../../tape/turns.ts"
import { isTimeNote } from "../../tape/words.ts"

export type ModelCall = EntryOf<"model_call">

export interface Turn {
  readonly number: number
  readonly start: EntryOf<"turn_started">
  readonly entries: Array<Entry>
  /** How its last attempt ended. With none, it is running or its process died. */
  end: EntryOf<"turn_ended"> | undefined
}

/** One row of the conversation. A call's row holds all that became of the call. */
export type Row = { readonly key: string; readonly position: number } & (
  | { readonly kind: "turn"; readonly turn: Turn }
  | { readonly kind: "call"; readonly call: CallRecord }
  | { readonly kind: "entry"; readonly entry: Entry }
)

const hasRow = (entry: Entry) => {
  if (entry.kind === "message") {
    const { message } = entry
    if (message.role !== "assistant")
      return message.role === "user" && !isTimeNote(entry) && entry.source !== INTERRUPTED
    return message.content.some((part) => part.type !== "tool_call" && part.text.trim() !== "")
  }
  if (entry.kind === "turn_ended") return entry.status !== "done" || entry.output !== undefined
  if (entry.kind === "handled") return entry.status === "failed" || entry.status === "cancelled"
  return ["model_call", "anchor", "hidden", "dropped", "turn_resumed", "event"].includes(entry.kind)
}

export const storyOf = (entries: ReadonlyArray<Entry>) => {
  const calls = [...callsIn(entries).values()]
  const callsFrom = Map.groupBy(calls, ({ from }) => from)
  const rows: Array<Row> = []
  const turns: Array<Turn> = []
  const hidden = new Set<number>()
  for (const entry of entries) {
    const { position } = entry
    const key = `${position}`
    if (entry.kind === "turn_started") {
      const turn = { number: turns.length + 1, start: entry, entries: [], end: undefined }
      turns.push(turn)
      rows.push({ kind: "turn", key, position, turn })
    }
    const turn = turns.at(-1)
    turn?.entries.push(entry)
    if (turn && entry.kind === "turn_ended") turn.end = entry
    if (turn && entry.kind === "turn_resumed") turn.end = undefined
    if (entry.kind === "hidden") hidden.add(entry.target)
    if (hasRow(entry)) rows.push({ kind: "entry", key, position, entry })
    for (const call of callsFrom.get(entry) ?? []) rows.push({ kind: "call", key: `${key}.${call.id}`, position, call })
  }
  const anchors = entries.filter((entry) => entry.kind === "anchor")
  return { rows, turns, hidden, anchors, modelCalls: entries.filter((entry) => entry.kind === "model_call") }
}

export type Story = ReturnType<typeof storyOf>

/** The turn that holds a position, and its model call that is nearest before it. */
export const focusOf = ({ modelCalls, turns }: Story, at = Infinity) => {
  const turn = turns.findLast(({ start }) => start.position <= at)
  const [from, to] = [turn?.start.position ?? 0, turn?.entries.at(-1)?.position ?? Infinity]
  const its = modelCalls.filter(({ position }) => position >= from && position <= to)
  return { turn, call: its.findLast(({ position }) => position <= at) ?? its[0] }
}
