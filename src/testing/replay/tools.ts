/** Tool calls: today's hooks and guards, with the recorded result in place of the handler. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { isDeepStrictEqual } from "node:util"
import { Precheck } from "../../agent/tools/annotations.ts"
import { Call } from "../../agent/tools/Call.ts"
import { outcomeUnknown, type PathResult, type ToolCallInput, type ToolResult } from "../../agent/tools/results.ts"
import { Allowed, RunPrecheck, toolHandler } from "../../agent/tools/ToolCall.ts"
import { Ids } from "../../core/Ids.ts"
import { textOf, type ToolMessage } from "../../core/Message.ts"
import { Turn } from "../../stage/Turn.ts"
import type { Draft, Entry } from "../../tape/Entry.ts"
import { isReply } from "../../tape/turns.ts"
import { resultIn } from "./attempts.ts"
import { freshIds, type Player } from "./Player.ts"

/** How long a control tool waits for the one that decided before it, which a changed agent may never call. */
const PATIENCE = "1 second"

/** A sidecar's entry has a random id, and the note on a spilled result quotes it. */
const withoutHandles = ({ status, content }: ToolResult) =>
  JSON.stringify([status, content]).replace(/\b\d+-[0-9a-f]{12}\b/g, "")

const isWithheld = ({ content }: ToolResult) =>
  /^The result of ".*" was withheld, because the transform /s.test(textOf(content))

/** What tells one entry that a handler may have appended from another. Other entries give nothing. */
const gistOf = (entry: Entry) => {
  if (entry.kind === "anchor") return JSON.stringify([entry.kind, entry.name, entry.summary])
  if (entry.kind === "event") return JSON.stringify([entry.kind, entry.name, entry.data])
  if (entry.kind === "labelled") return JSON.stringify([entry.kind, entry.label, entry.source])
  if (entry.kind === "state") return JSON.stringify([entry.kind, entry.values])
  if (entry.kind === "hidden") return JSON.stringify([entry.kind, entry.reason])
  return entry.kind === "message" && entry.message.role === "user" ? JSON.stringify(entry.message) : undefined
}

/** The entries around an index, from one reply to the next. */
const stepAround = (entries: ReadonlyArray<Entry>, at: number) => {
  const isBoundary = (entry: Entry) => isReply(entry) || entry.kind === "model_call"
  const from = entries.findLastIndex((entry, index) => index < at && isBoundary(entry)) + 1
  const to = entries.findIndex((entry, index) => index > at && isBoundary(entry))
  return entries.slice(from, to < 0 ? undefined : to)
}

const isToolMessage = (entry: Entry) => entry.kind === "message" && entry.message.role === "tool"

export const makeTools = (player: Player) => {
  const { entries } = player.attempt
  const results = new Map(entries.flatMap((entry) => resultIn(entry) ?? []).map((result) => [result.callId, result]))
  const fromCode = entries
    .filter((entry) => entry.kind === "tool_started")
    .filter(({ callId }) => !player.callIds.includes(callId))
  const deciders = entries.flatMap((entry) => (entry.kind === "decision" ? entry.callId : []))
  const decided = new Map(deciders.map((id) => [id, Latch.makeUnsafe()]))
  // Those before any call's start are a kept call's, and are recorded again with the turn's start.
  const childEnds = entries
    .slice(entries.findIndex(({ kind }) => kind === "tool_started"))
    .filter((entry) => entry.kind === "child_ended")
  const served = new Map<string, ToolResult>()
  const ended = new Set<string>()

  /** A call that code makes has a new id, so it is known by what it asks. */
  const resultOfCode = (name: string, json: unknown) => {
    const at = fromCode.findIndex((each) => each.name === name && isDeepStrictEqual(each.arguments, json))
    if (at >= 0) return Effect.succeed(results.get(fromCode.splice(at, 1)[0]!.callId))
    if (player.isAtCut) return Effect.undefined
    return player.unrecorded(`code calls "${name}" with ${JSON.stringify(json)}, which has no recorded result.`)
  }

  /** A child is not run. What it spent counts, and the call waits if the child or the handler did. */
  const recallChildren = Effect.fnUntraced(function* (id: string) {
    const call = (yield* Call)!
    for (let at; (at = childEnds.findIndex(({ callId }) => callId === id)) >= 0;) {
      const end = childEnds.splice(at, 1)[0]!
      yield* call.attempt.tape.append(end)
      call.attempt.meter.recall(end)
      // An event that had come early ended the wait within the attempt.
      const isOver = end.pending?.every(({ waitsFor }) => waitsFor) && results.has(id)
      if (end.pending?.length && !isOver)
        return (call.progress.waiting = { status: "waiting", content: "" } satisfies PathResult)
    }
    const started = entries.findLastIndex((entry) => entry.kind === "tool_started" && entry.callId === id)
    const wait = entries
      .slice(started)
      .filter((entry) => entry.kind === "approval_requested")
      .findLast(({ callId, handler, waitsFor }) => callId === id && (waitsFor || handler === "stopped"))
    if (wait === undefined || results.has(id)) return undefined
    yield* call.attempt.tape.append(wait)
    return (call.progress.waiting = { status: "waiting", content: "" } satisfies PathResult)
  })

  const handle = Effect.fnUntraced(function* (call: ToolCallInput) {
    const { tool, args } = (yield* Allowed)!
    // A control tool only decides, so it runs, unless it starts a child.
    if (tool.value.isControl && tool.value.assignmentOf === undefined) {
      const before = decided.get(deciders[deciders.indexOf(call.id) - 1] ?? "")
      if (before !== undefined) yield* Effect.timeoutOption(before.await, PATIENCE)
      return yield* toolHandler(call)
    }
    player.hasSkippedHandler = true
    const waiting = yield* recallChildren(call.id)
    if (waiting !== undefined) return waiting
    const recorded =
      served.get(call.id) ??
      (player.callIds.includes(call.id) ? results.get(call.id) : yield* resultOfCode(call.name, args.json))
    // A reply's call that did not run when it was recorded shows as a changed verdict.
    const { status, content } = recorded ?? outcomeUnknown
    served.set(call.id, { status, content })
    return { status, content }
  })

  /** A call that failed its precheck has a result, though nobody was asked and nothing started. */
  const precheck: (typeof RunPrecheck)["Service"] = (id, { value: { tool } }) =>
    Effect.sync(() => {
      const result = results.get(id)
      const wentOn = entries.some((each) => "callId" in each && each.callId === id)
      if (result?.status !== "error" || wentOn || !Context.get(tool.annotations, Precheck)) return undefined
      return served.set(id, { status: result.status, content: result.content }).get(id)
    })

  /** Today's place of a recorded position. Calls that handlers made are not made again, so only messages line up. */
  const today = (position: number) => {
    if (position < entries[0]!.position) return position
    const isSaid = ({ kind }: Entry) => kind === "message"
    const before = entries.filter((entry) => isSaid(entry) && entry.position < position).length
    return player.replayed.filter(isSaid)[before]?.position
  }

  const draftOf = (entry: Entry): Array<Draft> => {
    if (entry.kind === "anchor") {
      const keepFrom = entry.keepFrom === undefined ? undefined : today(entry.keepFrom)
      return [{ ...entry, keepFrom, turnFrom: undefined, request: undefined }]
    }
    const target = entry.kind === "hidden" ? today(entry.target) : undefined
    return entry.kind !== "hidden" ? [entry] : target === undefined ? [] : [{ ...entry, target }]
  }

  /** What a step's handlers appended, such as a handoff, is what is still missing when its last call has ended. */
  const catchUp = Effect.fnUntraced(function* (id: string) {
    ended.add(id)
    const at = entries.findIndex((entry) => isToolMessage(entry) && resultIn(entry)?.callId === id)
    const step = at < 0 ? [] : stepAround(entries, at)
    const from = step.findIndex(({ kind }) => kind === "tool_started")
    // A call that an earlier attempt started, and that cannot start again, takes no path and so never ends here.
    const isAwaited = ({ callId, status }: ToolMessage) =>
      !ended.has(callId) &&
      (status !== "unknown" || step.some((each) => each.kind === "tool_started" && each.callId === callId))
    const isRunning = (entry: Entry) =>
      entry.kind === "message" && entry.message.role === "tool" && isAwaited(entry.message)
    if (from < 0 || step.some(isRunning)) return
    const present = stepAround(player.replayed, player.replayed.length).map(gistOf)
    const missing = step.slice(0, step.findLastIndex(isToolMessage)).filter((entry, index) => {
      const gist = gistOf(entry)
      if (gist === undefined) return false
      return present.includes(gist) ? present.splice(present.indexOf(gist), 1).length === 0 : index > from
    })
    yield* (yield* Turn).tape.append(...missing.flatMap(draftOf))
  })

  return {
    handle,
    /** A recorded result has been through the after-hooks, so what they make of it again is dropped. */
    around: <E, R>(call: ToolCallInput, next: (call: ToolCallInput) => Effect.Effect<PathResult, E, R>) =>
      next(call).pipe(
        Effect.provideService(Ids, freshIds),
        Effect.provideService(RunPrecheck, precheck),
        Effect.ensuring(Effect.sync(() => decided.get(call.id)?.openUnsafe())),
        Effect.tap(() => catchUp(call.id)),
        Effect.map((result) => served.get(call.id) ?? result)
      ),
    /** Has the call end as it did in the recording, whatever has become of it today. */
    serve(id: string) {
      const result = results.get(id)
      if (result !== undefined) served.set(id, { status: result.status, content: result.content })
    },
    /** Whether the call's result came from the tape, and so has been transformed. */
    isServed: ({ id }: ToolCallInput) => served.has(id),
    /** The recorded result, where today's differs from it only in a handle, or a transform failed then. */
    asRecorded: (result: ToolResult, { id }: ToolCallInput): ToolResult => {
      const recorded = served.has(id) ? undefined : results.get(id)
      if (recorded === undefined) return result
      return isWithheld(recorded) || withoutHandles(recorded) === withoutHandles(result) ? recorded : result
    }
  }
}

export type Tools = ReturnType<typeof makeTools>
