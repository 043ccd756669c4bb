/** Takes today's agent through one recorded attempt. Where it cannot follow, it is resumed at the next recorded step. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import type { Attempt as Live } from "../../agent/Attempt.ts"
import { describe, errorJson, NotFound } from "../../core/Errors.ts"
import type { StateKey } from "../../core/TurnState.ts"
import type { Entry } from "../../tape/Entry.ts"
import { lastOf } from "../../tape/lastOf.ts"
import { isStep } from "../../tape/context/requests.ts"
import { promptOf } from "../../tape/turns.ts"
import type { Attempt } from "../replay/attempts.ts"
import { Player } from "../replay/Player.ts"
import type { Playing } from "../replay/plugins.ts"
import type { Play } from "../replay/runtime.ts"
import { changeOf, fateOfAnswer, HANDLERS_STATE, makeJudging, recordedFate, UNRECORDED } from "./calls.ts"
import { type Case, unjudged } from "./findings.ts"
import { casesOfRemade, casesOfReplaced, type Remade } from "./replaced.ts"
import { type Known, type Pair, providersIn } from "./requests.ts"
import type { Stored } from "./stored.ts"

/** Today's runtime. */
export interface Today {
  readonly play: Play
  /** It is called as each attempt begins, before any of its state is read. */
  onBegin: (attempt: Live) => Effect.Effect<unknown>
  /** It is called when today's code has had the prompt, with the error if that code failed. */
  onPrompt: (error?: unknown) => void
  /** Whether the contribution with this `plugin/name` is still there. */
  readonly isLoaded: (label: string) => boolean
  readonly models: ReadonlyMap<string, Known>
  /** The durable keys that today's code has been seen to read, by name. */
  readonly keys: Map<string, StateKey<unknown>>
}

/** The attempt from its model call `from` to its next summary, which only a real model could write again. */
const partOf = (attempt: Attempt, from: number | undefined): Attempt => {
  const calls = attempt.calls.slice(from)
  const summary = calls.find(({ entry }) => !isStep(entry))
  const [start, end] = [from === undefined ? 0 : calls[0]!.entry.position, summary?.entry.position ?? Infinity]
  const last = attempt.entries.at(-1)
  // Here every ask is answered in line, no time passes, and no context is too large.
  const mayGoOn = last?.kind === "turn_ended" && (last.status === "waiting" || last.error?.tag === "LimitError")
  return {
    ...attempt,
    earlier: [...attempt.earlier, ...attempt.entries.filter(({ position }) => position < start)],
    entries: attempt.entries.filter(({ position }) => position >= start && position < end),
    calls: calls.filter(({ entry }) => entry.position < end),
    isResume: attempt.isResume || from !== undefined,
    isCut: attempt.isCut || summary !== undefined || mayGoOn
  }
}

/** Whether a value that today's code has read may not be the one that the recorded turn had by then. */
const mayBeStale = (
  { entries }: Attempt,
  loaded: Schema.JsonObject,
  key: StateKey<unknown> | string,
  value: unknown
) => {
  const name = typeof key === "string" ? key : key.name
  const isInitial = () => isDeepStrictEqual(value, typeof key === "string" ? undefined : key.initial())
  if (typeof key === "string" || key.codec === undefined) return isInitial()
  const saved = entries.findLast((entry) => entry.kind === "state")?.values ?? loaded
  if (entries.at(-1)?.kind === "turn_ended" && isDeepStrictEqual(saved[name], loaded[name])) return false
  if (!Object.hasOwn(loaded, name)) return isInitial()
  return Option.exists(Schema.encodeUnknownOption(key.codec)(value), (json) => isDeepStrictEqual(json, loaded[name]))
}

/** Plays a part of `whole`, and gives what today's agent did. */
export const playPart = Effect.fnUntraced(function* (
  today: Today,
  { id, before }: Stored,
  whole: Attempt,
  part: Attempt,
  more: Partial<Playing> = {}
) {
  const sent: Array<Omit<Pair, "edits" | "providers"> & { readonly isDoubtful: boolean }> = []
  let live: Live | undefined
  let [doubts, doubtsAtStep] = [0, 0]
  const player = new Player(part, (call, is) => {
    const [attempt, isDoubtful] = [live!, doubts > doubtsAtStep]
    const [residents, model] = [lastOf(attempt.tape.entries, "residents"), today.models.get(attempt.agent.name) ?? {}]
    sent.push({ call, was: call.request!, is, attempt, residents, model, isDoubtful })
    doubtsAtStep = doubts
  })
  // A hook that puts the time in the system prompt read the clock as the attempt began.
  if (part.entries[0] !== whole.entries[0]) [player.now, player.hasSkippedHandler] = [new Player(whole).now, true]
  today.onBegin = (attempt) => {
    const loaded = lastOf((live = attempt).tape.entries, "state")?.values ?? {}
    attempt.turn.state["~onRead"] = (key, value) => {
      if (typeof key !== "string" && key.codec !== undefined) today.keys.set(key.name, key)
      if ((player.hasSkippedHandler || part.isResume) && mayBeStale(whole, loaded, key, value)) doubts++
    }
    // A child begins with the labels that its parent had then.
    const opening = part.entries.slice(0, part.entries.findIndex(({ kind }) => kind === "message") + 1)
    const labels = part.isResume ? [] : opening.filter((entry) => entry.kind === "labelled")
    return labels.length === 0 ? Effect.void : Effect.orDie(attempt.tape.append(...labels))
  }
  const { tools, judged, doubtOf } = makeJudging(player, () => doubts)
  let prompt: (Remade & { readonly error: unknown }) | undefined
  today.onPrompt = (error) => {
    const [entry, replaced] = [part.entries.find((each) => promptOf([each])), live?.loop.replacedPrompt]
    if (entry && (replaced || error) && live?.recordedPrompt === undefined && !live?.loop.hasBegun)
      prompt ??= { entry, by: replaced?.by, content: replaced?.content, error, doubt: doubtOf(0) }
  }
  const [first] = whole.entries
  const asksProviders = () => first !== undefined && "identity" in first && first.identity !== live?.agent.identity
  const store = more.store ?? (yield* before(part.entries[0]!))
  const error = yield* today.play({ id, store, player, tools, asksProviders, ...more })
  return { player, judged, prompt, sent, error, hasBegun: live !== undefined, isDoubtful: doubts > doubtsAtStep }
})

type Played = Effect.Success<ReturnType<typeof playPart>>

const wasRefused = (tape: ReadonlyArray<Entry>, call: string) => {
  const asks = tape.flatMap((entry) => (entry.kind === "approval_requested" && entry.callId === call ? entry.id : []))
  return tape.some((entry) => entry.kind === "approval_answered" && asks.includes(entry.id) && !entry.approved)
}

const casesOfCalls = (tape: ReadonlyArray<Entry>, { judged, player: { attempt } }: Played): Array<Case> =>
  judged.flatMap(({ id, name, arguments: args, fate, doubt, remade }) => {
    const was = recordedFate(attempt.entries, id)
    if (remade && (was ?? fate).is === fate.is) return casesOfRemade(tape, remade)
    if (was === undefined || was.is === fate.is) return []
    const change = changeOf(`"${name}"`, was, fate, wasRefused(tape, id))
    const example = `Turn ${attempt.turn}: ${name} ${JSON.stringify(args)}\n${fate.why ?? was.why ?? ""}`.trim()
    if (change === undefined) return []
    const isCertain = doubt === undefined || fate.is === "missing" || fate.is === "invalid"
    return isCertain
      ? { ...change, of: id, example: () => example }
      : unjudged(`A call to "${name}". ${doubt}`, id, example)
  })

const wouldFail = (error: unknown) => `A turn would fail: ${errorJson(error).message.replace(/\d+(\.\d+)?/g, "N")}`

const casesOfPrompt = (tape: ReadonlyArray<Entry>, { prompt }: Played): Array<Case> =>
  prompt?.error !== undefined && prompt.doubt === undefined
    ? [{ kind: "outcome", cause: wouldFail(prompt.error), of: prompt.entry.position, example: () => "" }]
    : prompt
      ? casesOfRemade(tape, prompt)
      : []

/** Why today's turn left the recorded one, if it did. */
const caseOfEnding = ({ player, error, hasBegun, isDoubtful }: Played): Array<Case> => {
  const { difference, attempt } = player
  if (difference === undefined) return []
  const [of, example] = [attempt.start.position, () => difference.message]
  if (!hasBegun && error instanceof NotFound) return [{ kind: "missing", cause: error.message, of, example }]
  if (!hasBegun) return [unjudged(`A turn cannot begin: ${describe(error)}`, of)]
  if (difference.what === "unrecorded") return [unjudged(`The rest of a step. ${UNRECORDED}`, of, example())]
  if (isDoubtful) return [unjudged(`The course of a turn. ${HANDLERS_STATE}`, of, example())]
  const answer = changeOf("The answer", fateOfAnswer(player.stretch), fateOfAnswer(player.replayedStretch))
  if (answer !== undefined && error === undefined)
    return [{ ...answer, cause: answer.cause.replace("would run", "would be sent"), of, example }]
  const cause = error === undefined ? "A turn would take another course, or give another answer." : wouldFail(error)
  return [{ kind: "outcome", cause, of, example }]
}

const pairsOf = ({ player: { attempt, replayed }, sent }: Played) => {
  const calls = replayed.filter((entry) => entry.kind === "model_call")
  const [then, now] = [providersIn(attempt.entries), providersIn(replayed)]
  const providers = [...now.filter((each) => !then.includes(each)), ...then.filter((each) => !now.includes(each))]
  return sent.map((each) => {
    const { edits, replacedBy } = calls[attempt.calls.indexOf(each.call)] ?? {}
    return { ...each, providers, edits, replacedBy }
  })
}

/** Gives what differs in an attempt's calls and its course, and its requests, which are compared session by session. */
export const checkAttempt = Effect.fnUntraced(function* (today: Today, stored: Stored, attempt: Attempt) {
  const cases = casesOfReplaced(attempt.entries, today.isLoaded)
  const pairs: Array<Pair> = []
  for (let from: number | undefined; from !== -1;) {
    const played = yield* playPart(today, stored, attempt, partOf(attempt, from))
    cases.push(
      ...casesOfPrompt(stored.entries, played),
      ...casesOfCalls(stored.entries, played),
      ...caseOfEnding(played)
    )
    for (const pair of pairsOf(played)) {
      const { call, was, is, isDoubtful } = pair
      const doubt = isDoubtful ? HANDLERS_STATE : undefined
      cases.push(...casesOfRemade(stored.entries, { entry: call.entry, by: pair.replacedBy, doubt }))
      // Only middleware runs between the steps of a turn, so the rest of a request is never in doubt.
      const isUnknown = isDoubtful && !isDeepStrictEqual(call.entry.edits, pair.edits) && !isDeepStrictEqual(was, is)
      if (isUnknown) cases.push(unjudged(`A request. ${HANDLERS_STATE}`, call.entry.position))
      else pairs.push(pair)
    }
    if (!played.hasBegun) break
    const reached = (from ?? 0) + played.player.callsMade
    const next = attempt.calls.findIndex(({ entry }, at) => at >= reached && isStep(entry))
    if (next === from) cases.push(unjudged("The rest of a turn that would now stop earlier.", attempt.start.position))
    from = next === from ? -1 : next
  }
  // The tape has no arguments of a call from code that never started.
  const started = new Set(attempt.entries.map((entry) => entry.kind === "tool_started" && entry.callId))
  for (const { callId, name, status } of attempt.entries.filter((entry) => entry.kind === "tool_finished")) {
    if (status === "denied" && !started.has(callId))
      cases.push(unjudged(`A call to "${name}" that code made, and that was denied.`, callId))
  }
  return { cases, pairs }
})
