/** The list of sessions, with what each is doing and what it has used. */
import * as Cache from "effect/Cache"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { Router } from "../../channel/index.ts"
import { clip, textOf, type Usage } from "../../core/index.ts"
import {
  type Entry,
  type EntryOf,
  pendingIn,
  readTape,
  type TapeId,
  Tapes,
  type TapeSummary
} from "../../tape/index.ts"
import type { SessionSummary } from "./Api.ts"
import { discreet } from "./errors.ts"
import { usageIn } from "./Narrator.ts"

const PAGE = 256
const TITLE = 80

/** A tape is read again only when it has changed. */
const KNOWN_TAPES = 2_048

/** A tape does not say whether a turn that has not ended still has a process. */
const statusOf = (turn: ReadonlyArray<Entry>) => {
  if (pendingIn(turn).length > 0) return "waiting"
  const last = turn.findLast(({ kind }) => kind === "turn_started" || kind === "turn_resumed" || kind === "turn_ended")
  if (last === undefined) return "idle"
  return last.kind !== "turn_ended" ? "unfinished" : last.status === "failed" ? "failed" : "idle"
}

const survey = Effect.fnUntraced(
  function* ({ length, namespace, session }: TapeId & TapeSummary) {
    let usage: Usage | undefined
    let turn: Array<Entry> = []
    let first: EntryOf<"message"> | undefined
    let title = ""
    for (let from = 0; from < length; from += PAGE) {
      const page = yield* readTape({ namespace, session }, { from, limit: PAGE })
      const start = page.findLastIndex(({ kind }) => kind === "turn_started")
      turn = start < 0 ? [...turn, ...page] : page.slice(start)
      usage = usageIn(page, usage)
      for (const entry of page) {
        if (first === undefined && entry.kind === "message" && entry.message.role === "user" && !entry.source) {
          first = entry
          title = clip(textOf(entry.message.content).replace(/\s+/g, " ").trim(), TITLE)
        }
        if (entry.kind === "hidden" && entry.target === first?.position) title = ""
      }
    }
    return { title, usage, status: statusOf(turn) } as const
  },
  // One damaged session must not hide the others.
  Effect.catchIf(
    ({ reason }) => reason === "corrupt",
    ({ message }) => Effect.as(Effect.logWarning(message), { status: "failed" } as const)
  )
)

const matching = Effect.fnUntraced(function* (namespace: string, query: string) {
  const all = yield* Tapes.list(namespace)
  if (query === "") return all
  const found = new Set<string>()
  const filter = (_: Entry, session: string) => (found.add(session), false)
  yield* Tapes.search(query, { namespace, filter })
  return all.filter(({ session }) => found.has(session) || session.toLowerCase().includes(query.toLowerCase()))
})

interface Query {
  readonly q?: string | undefined
  readonly offset?: number | undefined
  readonly limit?: number | undefined
}

export const makeListing = Effect.gen(function* () {
  const router = yield* Router
  const surveys = yield* Cache.makeWith(survey, {
    capacity: KNOWN_TAPES,
    timeToLive: (exit) => (exit._tag === "Success" ? Infinity : 0)
  })
  const describe = Effect.fnUntraced(function* (tape: TapeId & TapeSummary) {
    const { isRunning, pendingCount, problem, retryAt, steeringCount } = yield* router.snapshot(tape)
    const found = yield* Cache.get(surveys, tape)
    const { namespace: _, ...summary } = tape
    const isHeldUp = problem !== undefined && (retryAt ?? Infinity) > (yield* Clock.currentTimeMillis)
    const status = isHeldUp ? "unfinished" : isRunning ? "running" : found.status
    const delay = problem && { problem: discreet(problem), retryAt }
    return { ...summary, ...found, ...delay, status, queued: pendingCount + steeringCount } satisfies SessionSummary
  })
  return Effect.fnUntraced(function* (namespace: string, { q = "", offset = 0, limit = 50 }: Query) {
    const all = yield* matching(namespace, q.trim())
    const sessions = yield* Effect.forEach(all.slice(offset, offset + limit), (tape) =>
      describe({ ...tape, namespace })
    )
    return { sessions, total: all.length }
  })
})
