/** What some turns have done, with all that their children did. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { Router } from "../../channel/index.ts"
import { InvalidInput } from "../../core/index.ts"
import {
  argumentsAskedIn,
  type Entry,
  type EntryOf,
  readTape,
  rewoundIn,
  TAPE_TOOLS,
  type TapeId,
  type TapesError,
  TapeStore
} from "../../tape/index.ts"
import { type Change, changesIn } from "./changes.ts"

export interface RecordedTurn {
  readonly start: EntryOf<"turn_started">
  readonly entries: Array<Entry>
}

/** The turns that no rewind has taken back. */
export const turnsIn = (entries: ReadonlyArray<Entry>) => {
  const isRewound = rewoundIn(entries)
  const turns: Array<RecordedTurn> = []
  for (const entry of entries.filter(({ position }) => !isRewound(position))) {
    if (entry.kind === "turn_started") turns.push({ start: entry, entries: [] })
    turns.at(-1)?.entries.push(entry)
  }
  return turns
}

/** Keeps turns off a session for the scope. The wait is for a turn whose end has been shown and is being recorded. */
export const hold = (id: TapeId, whose: string) =>
  Effect.timeoutOrElse(
    Effect.gen(function* () {
      // A message that a router has just accepted is about to have its turn.
      const router = yield* Effect.serviceOption(Router)
      if (Option.isSome(router)) yield* router.value.idle(id)
      return yield* (yield* TapeStore).acquire(id)
    }),
    {
      duration: "1 second",
      orElse: () => Effect.fail(new InvalidInput({ message: `${whose} is running. Wait for it to end, or cancel it.` }))
    }
  )

export interface Work {
  /** One that the key cannot open is `undefined`. */
  readonly changes: ReadonlyArray<Change | undefined>
  /** The calls whose effects no undo reaches. `asked` is their arguments as a model wrote them, or else empty. */
  readonly calls: ReadonlyArray<EntryOf<"tool_started"> & { readonly asked: string }>
  /** The children whose sessions are gone, or who have yet to finish in the background. */
  readonly unknown: ReadonlyArray<string>
}

const FILE_TOOLS = ["fs.write", "fs.edit"]

const irreversibleCalls = (entries: ReadonlyArray<Entry>, changes: Work["changes"]) => {
  const covered = new Set(changes.map((change) => change?.callId))
  const succeeded = new Set<string>()
  for (const entry of entries) {
    if (entry.kind === "child_started" && (entry.delegated || entry.backgroundBudget)) covered.add(entry.callId)
    const result = entry.kind === "message" ? entry.message : entry
    if ("callId" in result && "status" in result && result.status === "ok") succeeded.add(result.callId)
  }
  const calls = entries
    .filter((entry) => entry.kind === "tool_started")
    .filter(({ callId, name, readOnly }) => !readOnly && !covered.has(callId) && !TAPE_TOOLS.includes(name))
    .filter(({ callId, name }) => succeeded.has(callId) || !FILE_TOOLS.includes(name))
  const asked = argumentsAskedIn(entries)
  return [...new Map(calls.map((call) => [call.callId, { ...call, asked: asked.get(call.callId) ?? "" }])).values()]
}

/** It holds each child's session for the scope. `held` names the sessions that are held already. */
export const workOf = Effect.fnUntraced(function* (
  id: TapeId,
  turns: ReadonlyArray<RecordedTurn>,
  key: Buffer | undefined,
  held = new Set([id.session])
): Effect.fn.Return<Work, TapesError, TapeStore | Scope.Scope> {
  const entries = turns.flatMap((turn) => turn.entries)
  const changes = yield* changesIn(id, new Set(entries.map(({ position }) => position)), key)
  const all: Array<Work> = [{ changes, calls: irreversibleCalls(entries, changes), unknown: [] }]
  const starts = entries.filter((entry) => entry.kind === "child_started")
  for (const [session, own] of Map.groupBy(starts, (start) => start.session)) {
    const [child, { agent, backgroundBudget }] = [{ ...id, session }, own[0]!]
    const isThere = (yield* readTape(child, { limit: 1 })).length > 0
    if (isThere && !held.has(session)) yield* hold(child, `The child "${agent}"`)
    held.add(session)
    const its = turnsIn(yield* readTape(child)).filter(({ start }) =>
      own.some(({ callId }) => callId === start.parent?.callId)
    )
    if (its.length > 0) all.push(yield* workOf(child, its, key, held))
    const end = its.at(-1)?.entries.findLast((entry) => entry.kind === "turn_ended")
    if (!isThere || (backgroundBudget && (end === undefined || end.status === "waiting")))
      all.push({ changes: [], calls: [], unknown: [agent] })
  }
  return {
    changes: all.flatMap((each) => each.changes),
    calls: all.flatMap((each) => each.calls),
    unknown: all.flatMap((each) => each.unknown)
  }
})
