/** The list of sessions, with what each is doing and what it has used. */
import * as Cache from "effect/Cache"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { isDeepStrictEqual } from "node:util"
import { Router, type RouterService } from "../../channel/index.ts"
import { clip, type StoreError, textOf, type Usage } from "../../core/index.ts"
import {
  type Entry,
  pendingIn,
  readTape,
  type TapeId,
  Tapes,
  type TapeStore,
  type TapeSummary
} from "../../tape/index.ts"
import { singleLine } from "../wording.ts"
import type { Queue, SessionSummary } from "./Api.ts"
import { Visitor } from "./authentication.ts"
import { withoutUnknownDetails } from "./errors.ts"
import { decodeJson, usageIn } from "./Narrator.ts"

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
  /** The last turn has no end, or was interrupted. */
  isCutOff?: boolean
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
    survey.title = clip(singleLine(textOf(entry.message.content)), TITLE)
  }
  if (kind === "hidden" && entry.target === survey.titleAt) survey.title = ""
  if (kind === "turn_started" || kind === "turn_resumed") survey.status = "unfinished"
  if (kind === "turn_ended") survey.status = entry.status === "failed" ? "failed" : "idle"
  if (kind === "turn_started" || kind === "turn_resumed" || kind === "turn_ended")
    survey.isCutOff = kind !== "turn_ended" || entry.status === "interrupted"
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
    if (page.length < PAGE) break
  }
  return survey
})

/** What a tape alone says of its session. */
interface Found extends Pick<SessionSummary, "caller" | "parent" | "status" | "title" | "usage"> {
  readonly isCutOff?: boolean | undefined
  readonly last?: Pick<Entry, "at" | "position"> | undefined
}

const DAMAGED: Found = { status: "failed" }

const makeSummarise = () => {
  const surveys = new Map<string, Survey>()
  return Effect.fnUntraced(
    function* ({
      length,
      namespace,
      session
    }: TapeId & Pick<TapeSummary, "length">): Effect.fn.Return<Found, StoreError, TapeStore> {
      const [id, key] = [{ namespace, session }, JSON.stringify([namespace, session])]
      const survey = yield* surveyed(id, length, surveys.get(key))
      surveys.delete(key)
      surveys.set(key, survey)
      if (surveys.size > KNOWN_TAPES) surveys.delete(surveys.keys().next().value!)
      const { hasAsked, isCutOff, isSuspended, last, origin, status, stepAt, title, usage } = survey
      const isWaiting = hasAsked && (isSuspended || pendingIn(yield* readTape(id, { from: stepAt })).length > 0)
      return {
        ...origin,
        title,
        usage,
        status: isWaiting ? "waiting" : status,
        isCutOff,
        last: last && { at: last.at, position: last.position }
      }
    },
    // One damaged session must not hide the others.
    Effect.catchIf(
      ({ reason }) => reason === "corrupt",
      ({ message }) => Effect.as(Effect.logWarning(message), DAMAGED)
    )
  )
}

/** A query gives a caller as text, or as JSON. */
const callerNamed = (text: string) => (caller: Schema.Json) =>
  caller === text || isDeepStrictEqual(caller, Option.getOrUndefined(decodeJson(text)))

export const matching = Effect.fnUntraced(function* (namespace: string, { q = "", caller, parent }: Query) {
  const only = { caller: caller === undefined ? undefined : callerNamed(caller), parent: parent === "" ? null : parent }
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

/** Another process holds no lease just before a turn, or while it sends the reply. This many milliseconds cover that. */
const BETWEEN_LEASES = 5_000

/** Whether work that nobody holds at this instant has been left, and is not merely moving on. */
const isLeft = Effect.fnUntraced(function* (router: RouterService, id: TapeId, { isCutOff, last }: Found) {
  if ((yield* readTape(id, { from: (last?.position ?? -1) + 1, limit: 1 })).length > 0) return false
  if (isCutOff) return true
  const movedAt = Math.max(last?.at ?? 0, ...(yield* router.queued(id)).map(({ at }) => at))
  return (yield* Clock.currentTimeMillis) - movedAt > BETWEEN_LEASES
})

/** What a session is doing, by its tape, its inbox and its lease. */
const stateOf = Effect.fnUntraced(function* (router: RouterService, id: TapeId, found: Found) {
  const { isRunning, pendingCount, problem, retryAt, steeringCount } = yield* router.snapshot(id)
  const state = {
    queued: pendingCount + steeringCount,
    ...(problem && { problem: withoutUnknownDetails(problem), retryAt })
  }
  const isHeldUp = problem !== undefined && (retryAt ?? Infinity) > (yield* Clock.currentTimeMillis)
  if (!isHeldUp && !isRunning && found.status !== "unfinished") return { ...state, status: found.status }
  const isStopped = isHeldUp || (!(yield* router.isLive(id)) && (yield* isLeft(router, id, found)))
  return { ...state, status: isStopped ? "unfinished" : "running" } as const
})

export const makeListing = Effect.gen(function* () {
  const [router, summarise] = [yield* Router, makeSummarise()]
  const summaries = yield* Cache.makeWith(summarise, {
    capacity: KNOWN_TAPES,
    timeToLive: (exit) => (exit._tag === "Success" ? Infinity : 0)
  })
  const describe = Effect.fnUntraced(function* (tape: TapeId & TapeSummary) {
    const { namespace, ...summary } = tape
    const found = yield* Cache.get(summaries, tape)
    const state = yield* stateOf(router, { namespace, session: tape.session }, found)
    return { ...summary, ...Struct.omit(found, ["isCutOff", "last"]), ...state } satisfies SessionSummary
  })
  return {
    list: Effect.fnUntraced(function* ({ offset = 0, limit = 50, ...query }: Query) {
      const all = yield* (yield* Visitor).listing((namespace) => matching(namespace, query))
      const sessions = yield* Effect.forEach(all.slice(offset, offset + limit), describe)
      return { sessions, total: all.length }
    }),
    queueOf: Effect.fnUntraced(function* (id: TapeId) {
      const { queued: _, ...state } = yield* stateOf(router, id, yield* summarise({ ...id, length: Infinity }))
      return { ...state, isLive: yield* router.isLive(id), messages: yield* router.queued(id) } satisfies Queue
    })
  }
})
