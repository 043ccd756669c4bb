/** Tool calls: each is judged by today's hooks, Schemas and guards, and then ends as it did in the recording. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { Call } from "../../agent/tools/Call.ts"
import { type PathResult, type ToolCallInput, TURN_FAILED } from "../../agent/tools/results.ts"
import { Allowed, ToolCall } from "../../agent/tools/ToolCall.ts"
import { finalResult } from "../../agent/tools/transforms.ts"
import { textOf } from "../../core/Message.ts"
import type { Entry, EntryOf } from "../../tape/Entry.ts"
import { labelsIn, newLabels } from "../../tape/context/labels.ts"
import { FINISHING } from "../../tape/turns.ts"
import { resultIn } from "../replay/attempts.ts"
import type { Player } from "../replay/Player.ts"
import { makeTools, type Tools } from "../replay/tools.ts"
import type { Case, Kind } from "./findings.ts"
import { type Remade, replacersOf } from "./replaced.ts"

/** What became of a call, and who brought that about. It is `answered` if a hook gave its result. */
export interface Fate {
  readonly is: "ran" | "asked" | "denied" | "answered" | "invalid" | "missing"
  readonly by?: string | undefined
  readonly why?: string | undefined
}

/** A call that today's agent has judged. `id` is the one that the recording has. */
export interface Judged extends ToolCallInput {
  readonly fate: Fate
  /** An earlier attempt took it as far as an approval or a start. */
  readonly wasBegun: boolean
  /** Why its fate may not be what it would be in a real turn. */
  readonly doubt: string | undefined
  readonly remade: Remade | undefined
}

export const HANDLERS_STATE = "It depends on state that a tool's handler may have set earlier in the turn."
export const UNRECORDED = "A plugin calls a model or a tool itself, and the tape has no answer to that."
const SHARED_STEP = "It replaced another result of the same step, and may depend on that one."

const askIn = (entries: ReadonlyArray<Entry>, id: string): Fate | undefined => {
  const ask = entries
    .filter((entry) => entry.kind === "approval_requested")
    .findLast(({ callId, waitsFor, handler }) => callId === id && !waitsFor && !handler)
  return ask && { is: "asked", by: ask.guards.join(", ") || undefined, why: ask.reason }
}

/** The fate of a call that came to no handler and no person. */
const stoppedBy = ({ status, content }: PathResult, stopped: EntryOf<"message">["stopped"]): Fate | undefined => {
  const [by, why] = [stopped?.deniedBy ?? stopped?.answeredBy, textOf(content)]
  if (status === "denied") return { is: "denied", by, why }
  return by !== undefined ? { is: "answered", by, why } : status === "error" ? { is: "invalid", why } : undefined
}

export const recordedFate = (entries: ReadonlyArray<Entry>, id: string): Fate | undefined => {
  const asked = askIn(entries, id)
  if (asked || entries.some((entry) => entry.kind === "tool_started" && entry.callId === id))
    return asked ?? { is: "ran" }
  const end = entries.find((entry) => resultIn(entry)?.callId === id)
  const fate = end && stoppedBy(resultIn(end)!, "stopped" in end ? end.stopped : undefined)
  // A call whose start the store could not record ends with an error too, though nothing refused it.
  return fate?.why?.includes(TURN_FAILED) ? undefined : fate
}

/** What the guards made of the answer that a stretch of entries begins with. */
export const fateOfAnswer = (stretch: ReadonlyArray<Entry>): Fate => {
  const denial = stretch.filter((entry) => entry.kind === "message").find(({ source }) => source === "guard")
  const why = denial && textOf(denial.message.content)
  const by = why && /^Denied by the guard "([^"]*)"/.exec(why)?.[1]
  return askIn(stretch, FINISHING) ?? (denial ? { is: "denied", by, why } : { is: "ran" })
}

/** The kind and the cause of a change of fate. `wasRefused` says that a person was asked, and said no. */
export const changeOf = (what: string, was: Fate, now: Fate, wasRefused = false) => {
  const [then, today] = [was.by ? ` by ${was.by}` : "", now.by ? ` by ${now.by}` : ""]
  const found = (kind: Kind, cause: string, by = now.by): Pick<Case, "kind" | "cause" | "by"> => ({
    kind,
    cause: `${what} ${cause}.`,
    by
  })
  if (was.is === now.is || (was.is === "invalid" && now.is === "missing")) return undefined
  switch (now.is) {
    case "denied":
      return found("denied", `would be denied${today}`)
    case "asked":
      return found("asked", `would be asked about${today}${was.is === "denied" ? `, and was denied${then}` : ""}`)
    case "answered":
      return found("outcome", `would not run, and would be answered${today}`)
    case "invalid":
      return found("arguments", "has a Schema that refuses arguments which it took")
    case "missing":
      return found("missing", "is a tool that is gone")
    case "ran":
      if (was.is === "invalid") return found("outcome", "would run, and was refused as invalid or unknown")
      if (was.is !== "asked") return found("allowed", `would run, and was ${was.is}${then}`, was.by)
      return wasRefused
        ? found("allowed", "would run with nobody asked, and was denied by a person", was.by)
        : found("unasked", `would run with nobody asked, and was asked about${then}`, was.by)
  }
}

/** The recorded call that a call from code is being made for. */
const Nested = Context.Reference<string | undefined>("effect-capstan/testing/Nested", { defaultValue: () => undefined })

/** `doubts` counts the times so far that today's code has read something which the recording cannot give. */
export const makeJudging = (player: Player, doubts: () => number) => {
  const { entries } = player.attempt
  const recorded = makeTools(player)
  const starts = entries.filter((entry) => entry.kind === "tool_started")
  const judged: Array<Judged> = []
  /** The calls that came to their handlers, each with the doubts until then. */
  const reached = new Map<string, number>()
  /** The calls whose results today's transforms are at work on. They skip a recorded result at any other time. */
  const trials = new Set<string>()
  const isServed: Tools["isServed"] = (call) =>
    !trials.has(call.id) && (reached.has(call.id) || recorded.isServed(call))
  const endOf = (id: string) => entries.find((entry) => resultIn(entry)?.callId === id)
  const doubtOf = (before: number, after = doubts()) =>
    player.isOver ? UNRECORDED : after > before ? HANDLERS_STATE : undefined

  const handle: Tools["handle"] = Effect.fnUntraced(function* (call) {
    const [nested, { tool }] = [yield* Nested, (yield* Allowed)!]
    reached.set(call.id, doubts())
    player.hasSkippedHandler = true
    for (const { callId, name, arguments: args } of starts.filter(({ parent }) => parent === (nested ?? call.id)))
      yield* Effect.provideService(Effect.ignore(ToolCall.invoke(name, args)), Nested, callId)
    const onlyDecides = tool.value.isControl && tool.value.assignmentOf === undefined
    if (nested === undefined && !onlyDecides) return yield* recorded.handle(call)
    const end = endOf(nested ?? call.id)
    const { status = "ok", content = "" } = (end && resultIn(end)) ?? {}
    return { status, content }
  })

  /** Takes a result that today's hooks have had through today's transforms. */
  const remake = Effect.fnUntraced(function* (call: Call, id: string, result: PathResult, before: number) {
    const [entry, { reached: input, replacedBy = [] }] = [endOf(id), call.progress]
    if (entry === undefined || input === undefined || replacersOf(entry).length > 0) return undefined
    // A result that only closed its call never went through the hooks.
    const { status } = resultIn(entry)!
    if (status !== result.status && !reached.has(call.id)) return undefined
    if (status === "cancelled" || status === "unknown" || (status === "error" && player.isAtCut)) return undefined
    const [authors, answered] = [{ replacedBy: [...replacedBy] }, { ...input, isFromCode: call.depth > 0 }]
    trials.add(call.id)
    const { content } = yield* finalResult(call.attempt.agent.transforms, answered, result, authors)
    trials.delete(call.id)
    const isShared = player.stretch.flatMap(replacersOf).some((each) => authors.replacedBy.includes(each))
    return { entry, by: authors.replacedBy, content, doubt: isShared ? SHARED_STEP : doubtOf(before) }
  })

  const fateOf = ({ id, attempt: { agent, tape }, progress }: Call, name: string, result: PathResult) => {
    if (progress.hasAsked) return askIn(tape.entries, id)
    if (reached.has(id)) return { is: "ran" } as const
    const fate = stoppedBy(result, progress.stopped)
    if (fate?.is !== "invalid") return fate
    return agent.tools.has(name) ? fate : ({ is: "missing" } as const)
  }

  /** Records what the call's own run would have: the labels of what it read, and a control tool's decision. */
  const recall = ({ id, attempt: { tape } }: Call) => {
    const started = starts.find(({ callId }) => callId === id)?.position ?? 0
    const labels = newLabels(labelsIn(tape.entries), labelsIn(entries.filter(({ position }) => position < started)))
    const decisions = entries.filter((entry) => entry.kind === "decision" && entry.callId === id)
    return labels.length + decisions.length === 0 ? Effect.void : Effect.orDie(tape.append(...labels, ...decisions))
  }

  const around: Tools["around"] = (input, next) =>
    recorded.around(
      input,
      Effect.fnUntraced(function* (passed) {
        const [call, id, before] = [(yield* Call)!, (yield* Nested) ?? input.id, doubts()]
        const result = yield* next(passed)
        const fate = fateOf(call, call.progress.reached?.name ?? input.name, result)
        const [doubt, wasBegun] = [doubtOf(before, reached.get(call.id)), call.recorded !== undefined]
        recorded.serve(call.id)
        const remade = yield* remake(call, id, result, before)
        if (fate !== undefined) judged.push({ ...input, id, fate, wasBegun, doubt, remade })
        return yield* Effect.as(recall(call), result)
      })
    )

  return { tools: { ...recorded, handle, around, isServed }, judged, doubtOf }
}
