/** The list of sessions, with what each is doing and what it has used. */
import * as Cache from "effect/Cache"
import * as Effect from "effect/Effect"
import { Router } from "../../channel/index.ts"
import type { Usage } from "../../core/index.ts"
import { type Entry, pendingIn, readTape, type TapeId, Tapes, type TapeSummary } from "../../tape/index.ts"
import type { SessionSummary } from "./Api.ts"
import { usageIn } from "./Narrator.ts"

const PAGE = 256

/** A tape is read again only when it has changed. */
const KNOWN_TAPES = 2_048

const survey = Effect.fnUntraced(
  function* ({ length, namespace, session }: TapeId & TapeSummary) {
    let usage: Usage | undefined
    let turn: Array<Entry> = []
    for (let from = 0; from < length; from += PAGE) {
      const page = yield* readTape({ namespace, session }, { from, limit: PAGE })
      const start = page.findLastIndex(({ kind }) => kind === "turn_started")
      turn = start < 0 ? [...turn, ...page] : page.slice(start)
      usage = usageIn(page, usage)
    }
    const hasFailed = turn.findLast((entry) => entry.kind === "turn_ended")?.status === "failed"
    return { usage, status: pendingIn(turn).length > 0 ? "waiting" : hasFailed ? "failed" : "idle" } as const
  },
  // One damaged session must not hide the others.
  Effect.catchIf(
    ({ reason }) => reason === "corrupt",
    ({ message }) => Effect.as(Effect.logWarning(message), { status: "failed" } as const)
  )
)

export const makeListing = Effect.gen(function* () {
  const router = yield* Router
  const surveys = yield* Cache.makeWith(survey, {
    capacity: KNOWN_TAPES,
    timeToLive: (exit) => (exit._tag === "Success" ? Infinity : 0)
  })
  const describe = Effect.fnUntraced(function* (tape: TapeId & TapeSummary) {
    const { isRunning, pendingCount, steeringCount } = yield* router.snapshot(tape)
    const found = yield* Cache.get(surveys, tape)
    const { namespace: _, ...summary } = tape
    const status = isRunning ? "running" : found.status
    return { ...summary, ...found, status, queued: pendingCount + steeringCount } satisfies SessionSummary
  })
  return Effect.fnUntraced(function* (namespace: string, offset = 0, limit = 50) {
    const all = yield* Tapes.list(namespace)
    const sessions = yield* Effect.forEach(all.slice(offset, offset + limit), (tape) =>
      describe({ ...tape, namespace })
    )
    return { sessions, total: all.length }
  })
})
