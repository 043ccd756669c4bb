/** The list of sessions, with what each is doing and what it has used. */
import * as Cache from "effect/Cache"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { Router } from "../../channel/index.ts"
import { clip, textOf, type Usage } from "../../core/index.ts"
import { type Entry, pendingIn, readTape, type TapeId, Tapes, type TapeSummary } from "../../tape/index.ts"
import type { SessionSummary } from "./Api.ts"
import { Visitor } from "./authentication.ts"
import { discreet } from "./errors.ts"
import { usageIn } from "./Narrator.ts"

const PAGE = 256
const TITLE = 80

/** How many tapes are remembered. Of these, only the entries that are new are read. */
const KNOWN_TAPES = 2_048

/** What a tape's entries say, up to `last`. */
interface Survey {
  last?: Entry
  origin?: Pick<Tapes.Listed, "caller" | "parent">
  title: string
  /** The position of the message that gave the title. */
  titleAt?: number
  usage?: Usage
  /** A tape does not say whether a turn that has not ended still has a process. */
  status: "idle" | "unfinished" | "failed"
  /** Where the last turn or its last step starts. Every earlier call has its result, so none of them waits. */
  stepAt: number
  hasAsked: boolean
  /** The last turn ended to wait for a time or an event, and nothing has moved since. */
  isSuspended?: boolean | undefined
  hasWait?: boolean
}

const take = (survey: Survey, entry: Entry) => {
  const { kind, position } = entry
  survey.last = entry
  if (kind === "turn_started")
    survey.origin ??= {
      ...(entry.caller !== undefined && { caller: entry.caller }),
      ...(entry.parent && { parent: entry.parent.session })
    }
  if (kind === "message" && survey.titleAt === undefined && entry.message.role === "user" && !entry.source) {
    survey.titleAt = position
    survey.title = clip(textOf(entry.message.content).replace(/\s+/g, " ").trim(), TITLE)
  }
  if (kind === "hidden" && entry.target === survey.titleAt) survey.title = ""
  if (kind === "turn_started" || kind === "turn_resumed") survey.status = "unfinished"
  if (kind === "turn_ended") survey.status = entry.status === "failed" ? "failed" : "idle"
  if (kind === "turn_ended") survey.isSuspended = entry.status === "waiting" && survey.hasWait
  if (kind === "turn_started" || kind === "turn_resumed" || (kind === "message" && entry.message.role === "tool"))
    survey.isSuspended = false
  if (kind === "approval_requested" || (kind === "child_ended" && entry.pending)) survey.hasAsked = true
  if (kind === "approval_requested" && entry.waitsFor) survey.hasWait = true
  if (kind === "child_ended" && entry.pending?.some(({ waitsFor }) => waitsFor)) survey.hasWait = true
  if (kind === "turn_started" || (kind === "model_call" && entry.purpose === undefined)) {
    survey.stepAt = position
    survey.hasAsked = survey.hasWait = false
  }
}

/** Carries an earlier survey on to this length. If the tape has been reset since, it starts again. */
const surveyed = Effect.fnUntraced(function* (id: TapeId, length: number, earlier: Survey | undefined) {
  const [same] = earlier?.last ? yield* readTape(id, { from: earlier.last.position, limit: 1 }) : []
  const survey: Survey =
    earlier && isDeepStrictEqual(same, earlier.last)
      ? { ...earlier }
      : { title: "", status: "idle", stepAt: 0, hasAsked: false }
  for (let from = (survey.last?.position ?? -1) + 1; from < length; from += PAGE) {
    const page = yield* readTape(id, { from, limit: PAGE })
    survey.usage = usageIn(page, survey.usage)
    for (const entry of page) take(survey, entry)
  }
  return survey
})

const makeSummarise = () => {
  const surveys = new Map<string, Survey>()
  return Effect.fnUntraced(
    function* ({ length, namespace, session }: TapeId & TapeSummary) {
      const [id, key] = [{ namespace, session }, JSON.stringify([namespace, session])]
      const survey = yield* surveyed(id, length, surveys.get(key))
      surveys.delete(key)
      surveys.set(key, survey)
      if (surveys.size > KNOWN_TAPES) surveys.delete(surveys.keys().next().value!)
      const { hasAsked, isSuspended, origin, status, stepAt, title, usage } = survey
      const isWaiting = hasAsked && (isSuspended || pendingIn(yield* readTape(id, { from: stepAt })).length > 0)
      return { ...origin, title, usage, status: isWaiting ? "waiting" : status } as const
    },
    // One damaged session must not hide the others.
    Effect.catchIf(
      ({ reason }) => reason === "corrupt",
      ({ message }) => Effect.as(Effect.logWarning(message), { status: "failed" } as const)
    )
  )
}

const parseJson = Schema.decodeUnknownOption(Schema.fromJsonString(Schema.Json))

/** A query gives a caller as text, or as JSON. */
const spelt = (text: string) => (caller: Schema.Json) =>
  caller === text || isDeepStrictEqual(caller, Option.getOrUndefined(parseJson(text)))

export const matching = Effect.fnUntraced(function* (namespace: string, { q = "", caller, parent }: Query) {
  const only = { caller: caller === undefined ? undefined : spelt(caller), parent: parent === "" ? null : parent }
  const tapes = yield* Tapes.list(namespace, (caller ?? parent) === undefined ? undefined : only)
  const all = tapes.map((tape) => ({ ...tape, namespace }))
  const query = q.trim()
  if (query === "") return all
  const found = new Set<string>()
  const filter = (_: Entry, session: string) => (found.add(session), false)
  yield* Tapes.search(query, { namespace, filter })
  return all.filter(({ session }) => found.has(session) || session.toLowerCase().includes(query.toLowerCase()))
})

interface Query {
  readonly q?: string | undefined
  readonly caller?: string | undefined
  readonly parent?: string | undefined
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export const makeListing = Effect.gen(function* () {
  const router = yield* Router
  const summaries = yield* Cache.makeWith(makeSummarise(), {
    capacity: KNOWN_TAPES,
    timeToLive: (exit) => (exit._tag === "Success" ? Infinity : 0)
  })
  const describe = Effect.fnUntraced(function* (tape: TapeId & TapeSummary) {
    const { isRunning, pendingCount, problem, retryAt, steeringCount } = yield* router.snapshot(tape)
    const found = yield* Cache.get(summaries, tape)
    const { namespace: _, ...summary } = tape
    const isHeldUp = problem !== undefined && (retryAt ?? Infinity) > (yield* Clock.currentTimeMillis)
    const status = isHeldUp ? "unfinished" : isRunning ? "running" : found.status
    const delay = problem && { problem: discreet(problem), retryAt }
    return { ...summary, ...found, ...delay, status, queued: pendingCount + steeringCount } satisfies SessionSummary
  })
  return Effect.fnUntraced(function* ({ offset = 0, limit = 50, ...query }: Query) {
    const all = yield* (yield* Visitor).listing((namespace) => matching(namespace, query))
    const sessions = yield* Effect.forEach(all.slice(offset, offset + limit), describe)
    return { sessions, total: all.length }
  })
})
