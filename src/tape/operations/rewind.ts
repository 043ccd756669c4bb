/** Takes a session back to before one of its turns. The tape loses nothing: one commit says what no longer counts. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { NotFound } from "../../core/Errors.ts"
import { frozen } from "../../core/data/frozen.ts"
import { clip } from "../../core/text/clip.ts"
import { keptFrom } from "../context/anchors.ts"
import type { Draft, Entry, EntryOf } from "../Entry.ts"
import { tapeName } from "../store/storeRules.ts"
import { decodeStored } from "../Tape.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"
import {
  argumentsAskedIn,
  callsAskedIn,
  keptIn,
  lastTurn,
  NOT_UNDONE,
  openCallsOf,
  type RecordedTurn,
  REWOUND,
  rewoundIn,
  TAPE_TOOLS
} from "../turns.ts"
import { entriesOf, outsideItsTurn, refuse, storeWith, type TapesError } from "./sessions.ts"

/** The result of `Tapes.rewind`: what was taken back, and which tool calls could not be undone. */
export interface Rewound {
  /** The id of the first turn that was taken back. */
  readonly turn: string
  /** The position at which the first turn that was taken back starts. */
  readonly from: number
  /** The calls in the rewound turns that started and are not read-only. Whatever they did stays done. */
  readonly notUndone: ReadonlyArray<Pick<EntryOf<"tool_started">, "callId" | "name" | "arguments">>
}

/** The `reason` of the entries that hide what is rewound, and the `name` of the anchor that is put in force again. */
const [REASON, ANCHOR] = ["rewound", "rewind"]

/** Whether anything has been said or summarised that no rewind has taken back. */
export const hasConversation = (entries: ReadonlyArray<Entry>) => {
  const gone = new Set(entries.map((entry) => entry.kind === "hidden" && entry.reason === REASON && entry.target))
  return entries
    .filter(({ position }) => !gone.has(position))
    .some((entry) =>
      entry.kind === "anchor"
        ? entry.name !== ANCHOR || entry.keepFrom !== 0
        : entry.kind === "message" && entry.message.role !== "tool" && entry.source !== NOT_UNDONE
    )
}

const callIdsIn = (entries: ReadonlyArray<Entry>) => entries.flatMap(callsAskedIn).map(({ id }) => id)

/** Ends what the last turn has left open, but for the calls that stay. An answer that comes later finds its call cancelled. */
const closing = (turn: RecordedTurn, staying: ReadonlySet<string>): Array<Draft> => {
  const calls = [...openCallsOf(turn.entries).values(), ...keptIn(turn.entries).values()].filter(
    ({ call }) => !staying.has(call.id)
  )
  const results = calls.map(({ call: { id: callId, name } }): Draft => ({
    kind: "message",
    message: { role: "tool", callId, name, status: "cancelled", content: "The call was cancelled by a rewind." }
  }))
  return turn.end ? results : [...results, { kind: "turn_ended", turn: turn.start.turn, status: "interrupted" }]
}

const PREFACE =
  "This is not from the user. Some turns were taken out of this conversation, so you may be asked again for something that you have done. What is listed here, as data, was not undone. Do not repeat it by mistake."
const [MOST_LINES, WIDEST] = [40, 300]

/** The message that keeps the model from doing these things twice. No text in a line can begin another line. */
const noteOf = (lines: ReadonlyArray<string>): Array<Draft> => {
  if (lines.length === 0) return []
  const listed = lines.slice(0, MOST_LINES).map((line) => {
    const start = clip(line, WIDEST)
      .replaceAll(/[\p{Cc}\u2028\u2029]/gu, " ")
      .trimEnd()
    return `- ${start}${line.length > WIDEST ? "…" : ""}`
  })
  const more = lines.length > MOST_LINES ? [`And ${lines.length - MOST_LINES} more.`] : []
  const content = [PREFACE, ...listed, ...more].join("\n")
  return [{ kind: "message", source: NOT_UNDONE, message: { role: "user", content } }]
}

/** A result's own words are left out, since in this message they would stand as the user's. */
const linesFor = (calls: Rewound["notUndone"], entries: ReadonlyArray<Entry>) => {
  const results = entries.map((entry) => (entry.kind === "message" ? entry.message : entry))
  const statuses = new Map(
    results.flatMap((each) => ("callId" in each && "content" in each ? [[each.callId, each.status]] : []))
  )
  const asked = argumentsAskedIn(entries)
  return calls.map(({ callId, name }) => `${name} (${statuses.get(callId) ?? "unknown"}) ${asked.get(callId) ?? ""}`)
}

/**
 * Takes a turn and all after it out of the session's context, and puts its state back. `before` is a turn's id or the
 * position of any entry in it. The default is the last turn that still counts. The model is told which calls stay done.
 */
export const rewind = Effect.fnUntraced(function* (
  id: TapeId,
  {
    before,
    remaining
  }: {
    readonly before?: string | number | undefined
    /** @internal What to tell the model stays done, from a caller that has undone some of it. */
    readonly remaining?: ReadonlyArray<string> | undefined
  } = {}
): Effect.fn.Return<Rewound, TapesError, TapeStore | Scope.Scope> {
  const store = yield* storeWith(id)
  yield* outsideItsTurn(store, id)
  const lease = yield* store.acquire(id)
  const all = yield* decodeStored(id, yield* Stream.runCollect(entriesOf(store, id)))
  const isRewound = rewoundIn(all)
  const counts = ({ position }: Entry) => !isRewound(position)

  const start = all
    .filter((entry) => entry.kind === "turn_started")
    .findLast((each) =>
      typeof before === "string"
        ? each.turn === before
        : before === undefined
          ? counts(each)
          : each.position <= before && before < lease.length
    )
  if (start === undefined)
    return yield* new NotFound({
      message: `The ${tapeName(id)} has no turn${before === undefined ? " left" : ` at ${JSON.stringify(before)}`} to rewind.`
    })
  if (!counts(start)) return yield* refuse(`Turn "${start.turn}" has been rewound already.`)

  const from = start.position
  const [earlier, later] = [
    all.filter(({ position }) => position < from),
    all.filter(({ position }) => position >= from)
  ]
  const hidden = new Set(all.map((entry) => entry.kind === "hidden" && entry.target))
  const last = lastTurn(all)!
  const [made, kept] = [callIdsIn(earlier), keptIn(last.entries)]
  const drafts = closing(last, new Set(made.filter((id) => kept.has(id))))
  // A call that outlasted its turn has its results in later turns. They stay, as the call does.
  const staying = new Set(
    made.filter((id) => later.some((entry) => entry.kind === "call_kept" && entry.call.id === id))
  )
  // What an earlier rewind did not undo is still done, so its note stays too.
  const goes = (entry: Entry) =>
    entry.kind === "anchor" ||
    (entry.kind === "message" &&
      entry.source !== NOT_UNDONE &&
      !(entry.message.role === "tool" && staying.has(entry.message.callId)))
  for (const { position } of later.filter(goes))
    if (!hidden.has(position)) drafts.push({ kind: "hidden", target: position, reason: REASON })
  if (later.some(({ kind }) => kind === "anchor")) {
    // The anchor that was in force then is put in force again.
    const anchor = earlier.filter((entry) => entry.kind === "anchor").at(-1)
    const { summary, state, request, pinned } =
      anchor && !hidden.has(anchor.position) ? anchor : ({} as Partial<EntryOf<"anchor">>)
    drafts.push({
      kind: "anchor",
      name: ANCHOR,
      summary,
      state,
      request,
      pinned,
      keepFrom: anchor ? keptFrom(anchor) : 0
    })
  }
  if (later.some(({ kind }) => kind === "state"))
    drafts.push(earlier.findLast(({ kind }) => kind === "state") ?? { kind: "state", values: {} })
  if (later.some(({ kind }) => kind === "residents"))
    drafts.push(earlier.findLast(({ kind }) => kind === "residents") ?? { kind: "residents", contents: [] })
  const rewound: Draft = { kind: "event", name: REWOUND, data: { turn: start.turn, from } }
  const started = later
    .filter((entry) => entry.kind === "tool_started")
    .filter((each) => counts(each) && !each.readOnly && !TAPE_TOOLS.includes(each.name))
  const calls = new Map(started.map(({ callId, name, arguments: args }) => [callId, { callId, name, arguments: args }]))
  const notUndone = [...calls.values()]
  const unseen = notUndone.filter(({ callId }) => !staying.has(callId))
  const note = noteOf(remaining ?? linesFor(unseen, later))

  const at = yield* Clock.currentTimeMillis
  const entries = Arr.map(Arr.appendAll(Arr.append(drafts, rewound), note), (draft, index) =>
    frozen({ ...draft, position: lease.length + index, at })
  )
  yield* store.append(lease, entries)
  return { turn: start.turn, from, notUndone }
}, Effect.scoped)
