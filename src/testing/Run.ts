/** Everything that a simulation saw, for laws to judge. */
import type * as Tool from "effect/ai/Tool"
import type * as Exit from "effect/Exit"
import type * as Schema from "effect/Schema"
import type { Verdict } from "../agent/Guard.ts"
import type { ToolStatus } from "../core/Message.ts"
import type { TurnResult } from "../core/TurnResult.ts"
import type { Entry } from "../tape/Entry.ts"
import type { StoredEntry, TapeId } from "../tape/TapeStore.ts"
import type { Recorded } from "./Recorded.ts"
import type { Fault, Scenario } from "./Scenario.ts"

/** A call that was passed to its handler. */
export interface Started {
  readonly id: string
  readonly name: string
  /** As the handler got them. */
  readonly arguments: Readonly<Record<string, unknown>>
  /** @internal Whether its tool is read-only or idempotent. */
  readonly isRepeatable?: boolean
  /** Whether a person had approved it. */
  readonly approved: boolean
  /** How the tape says that it ended. */
  readonly status: ToolStatus | undefined
}

/** A session's tape at the end, and the entries that the store had acknowledged. */
export interface RunTape extends TapeId {
  readonly entries: ReadonlyArray<Entry>
  readonly acknowledged: ReadonlyArray<StoredEntry>
}

/** A message for later, or one firing of a schedule, that the store accepted. */
export interface RunTimer extends TapeId {
  /** Its key on the session's shelf. */
  readonly key: string
  readonly name: string
  /** Its message's id, which all the firings of a schedule share. */
  readonly id: string
  readonly due: number
  /** Only a schedule has this. */
  readonly missed?: "once" | "skip" | undefined
  /** It was removed or replaced. */
  isWithdrawn?: boolean
}

/** One run of a stage that has an after-hook or a save, and how often that fired. */
export interface Tally {
  readonly stage: "RunModel" | "ModelCall" | "ToolCall"
  /** How the stage ended, or `undefined` in a process that died. */
  ended: "ended" | "waiting" | "interrupted" | undefined
  fired: number
}

/** Everything that happened in one simulated scenario. Laws get it, and `Test.simulate` returns it. */
export interface Run extends Readonly<Recorded["Service"]> {
  readonly scenario: Scenario
  /** How each of the scenario's turns came out, and the faults that struck it. */
  readonly turns: ReadonlyArray<{
    readonly exit: Exit.Exit<TurnResult, unknown>
    readonly faults: ReadonlyArray<Fault>
    /** @internal Where the turn had got to when its `cancel` struck, in words. */
    readonly cancelledAt?: string
  }>
  readonly tapes: ReadonlyArray<RunTape>
  /** Each start of a handler, in order. */
  readonly calls: ReadonlyArray<Started>
  /** Returns each start of one tool's handler, with its arguments typed. */
  callsTo<T extends Tool.Any>(tool: T): ReadonlyArray<Started & { readonly arguments: Tool.Parameters<T> }>
  readonly tallies: ReadonlyArray<Tally>
  /** What the last process still held once it had closed. */
  readonly leaks: ReadonlyArray<string>
  /** How many writes the store was asked for. */
  readonly writes: number
  /** @internal How many `Test.unreliable` calls were made. */
  readonly unreliableCalls: number
  /** Each answer of a guard, in order. A guard that throws, fails, is too slow or gives no Verdict has `failed`. */
  readonly verdicts: ReadonlyArray<{ readonly guard: string; readonly kind: Verdict["kind"] | "failed" }>
  /** @internal The messages that the router accepted, each session's in order. */
  readonly messages: ReadonlyArray<TapeId & { readonly key: string }>
  /** @internal The router's work that was still in an inbox after the calm phase. */
  readonly queued: ReadonlyArray<{ readonly session: string; readonly key: string }>
  /** @internal */
  readonly timers?: ReadonlyArray<RunTimer> | undefined
  /** @internal When the calm phase began, if timers were given time to fire in it. All that was due by then must have fired. */
  readonly calmAt?: number | undefined
}

/** What the tapes say of each start. */
export const withOutcomes = (
  starts: ReadonlyArray<Pick<Started, "id" | "name" | "arguments" | "isRepeatable">>,
  tapes: ReadonlyArray<RunTape>
): Array<Started> => {
  if (starts.length === 0) return []
  const statuses = new Map<string, ToolStatus>()
  const callOf = new Map<string, { readonly callId: string; readonly arguments: Schema.Json }>()
  const approved = new Map<string | undefined, boolean>()
  for (const entry of tapes.flatMap(({ entries }) => entries)) {
    if (entry.kind === "tool_finished") statuses.set(entry.callId, entry.status)
    if (entry.kind === "message" && entry.message.role === "tool")
      statuses.set(entry.message.callId, entry.message.status)
    if (entry.kind === "call_kept") statuses.delete(entry.call.id)
    // The end of a wait approves nothing.
    if (entry.kind === "approval_requested" && !entry.waitsFor) callOf.set(entry.id, entry)
    if (entry.kind === "approval_answered") approved.set(callOf.get(entry.id)?.callId, entry.approved)
  }
  return starts.map((start) => ({
    ...start,
    approved: approved.get(start.id) ?? false,
    status: statuses.get(start.id)
  }))
}
