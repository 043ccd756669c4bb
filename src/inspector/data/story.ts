/** A tape, arranged as the page shows it. */
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { type CallRecord, callsIn } from "../../tape/report/calls.ts"
import { INTERRUPTED, rewoundIn } from "../../tape/turns.ts"
import { isTimeNote } from "../../tape/search/words.ts"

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
  | { readonly kind: "entry"; readonly entry: Entry; readonly flaw: Flaw | undefined }
)

/** Why a reply is not a whole answer. */
export type Flaw = "cut off" | "interrupted" | "refused" | "stopped" | "empty"

const FINISHES = new Map<string | undefined, Flaw>([
  ["length", "cut off"],
  ["refusal", "refused"],
  ["other", "stopped"]
])

/** A reply comes straight after its model call, which says how it ended. */
const flawOf = (entry: Entry, before: Entry | undefined): Flaw | undefined => {
  if (entry.kind !== "message" || entry.message.role !== "assistant") return undefined
  if (entry.source === INTERRUPTED) return "interrupted"
  const isEmpty = !entry.message.content.some(
    (part) => part.type === "tool_call" || (part.type === "text" && part.text.trim() !== "")
  )
  return FINISHES.get(before?.kind === "model_call" ? before.finish : undefined) ?? (isEmpty ? "empty" : undefined)
}

/** Whether another row tells of this entry: a rewind's for what it wrote, and a handoff's for the attempt that follows. */
const isImplied = (entry: Entry, turn: Turn | undefined, isRewound: boolean) =>
  entry.kind === "turn_resumed"
    ? turn?.end?.handedTo !== undefined
    : isRewound &&
      ((entry.kind === "hidden" && entry.reason === "rewound") || (entry.kind === "anchor" && entry.name === "rewind"))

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
  const isRewound = rewoundIn(entries)
  for (const entry of entries) {
    const { position } = entry
    const key = `${position}`
    if (entry.kind === "turn_started") {
      const turn = { number: turns.length + 1, start: entry, entries: [], end: undefined }
      turns.push(turn)
      rows.push({ kind: "turn", key, position, turn })
    }
    const turn = turns.at(-1)
    const isShown = !isImplied(entry, turn, isRewound(position))
    const flaw = flawOf(entry, entries[position - 1])
    turn?.entries.push(entry)
    if (turn && entry.kind === "turn_ended") turn.end = entry
    if (turn && entry.kind === "turn_resumed") turn.end = undefined
    if (isShown && entry.kind === "hidden") hidden.add(entry.target)
    if (isShown && (flaw || hasRow(entry))) rows.push({ kind: "entry", key, position, entry, flaw })
    for (const call of callsFrom.get(entry) ?? []) rows.push({ kind: "call", key: `${key}.${call.id}`, position, call })
  }
  const anchors = entries.filter((entry) => entry.kind === "anchor")
  return { rows, turns, hidden, isRewound, anchors, modelCalls: entries.filter((entry) => entry.kind === "model_call") }
}

export type Story = ReturnType<typeof storyOf>

/** The turn that holds a position, and its model call that is nearest before it. */
export const focusOf = ({ modelCalls, turns }: Story, at = Infinity) => {
  const turn = turns.findLast(({ start }) => start.position <= at)
  const [from, to] = [turn?.start.position ?? 0, turn?.entries.at(-1)?.position ?? Infinity]
  const its = modelCalls.filter(({ position }) => position >= from && position <= to)
  return { turn, call: its.findLast(({ position }) => position <= at) ?? its[0] }
}
