/** What the store holds of an eval: the list of its runs, and each run's result as an event on that run's own tape. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { frozen } from "../../core/frozen.ts"
import { nothingSpent } from "../../core/Spent.ts"
import { makeHoldTape } from "../../tape/holdTape.ts"
import { asStored } from "../../tape/redaction.ts"
import { readHeld } from "../../tape/Tape.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { type Graded, Labels, reportOf, Result } from "./report.ts"

/** `round` counts the starts that were told to run everything afresh. */
const Plan = Schema.Struct({ round: Schema.Natural, scorers: Schema.Array(Schema.String), runs: Schema.Array(Labels) })
type Plan = typeof Plan.Type

const SCORED = "eval.scored"

/** No user's namespace holds NUL. Each plan is an anchor, so a read from the last anchor gives only the latest. */
const plansIn = (namespace: string) => `${namespace}\0evals`

export const readPlan = Effect.fnUntraced(function* (namespace: string, name: string) {
  const store = yield* TapeStore
  const last: unknown = (yield* store.read({ namespace: plansIn(namespace), session: name }, { from: "anchor" })).at(-1)
  return Schema.is(Plan)(last) ? { round: last.round, scorers: last.scorers, runs: last.runs } : undefined
})

export const writePlan = Effect.fnUntraced(function* (namespace: string, name: string, plan: Plan) {
  const store = yield* TapeStore
  const lease = yield* store.acquire({ namespace: plansIn(namespace), session: name })
  if (isDeepStrictEqual(yield* readPlan(namespace, name), plan)) return
  yield* store.append(lease, [{ position: lease.length, at: yield* Clock.currentTimeMillis, kind: "anchor", ...plan }])
}, Effect.scoped)

const readEvent = Effect.fnUntraced(function* (id: TapeId) {
  const events = (yield* readHeld(yield* TapeStore, id)).filter((entry) => entry.kind === "event")
  return events.findLast(({ name }) => name === SCORED)?.data
})

export const writeResult = Effect.fnUntraced(function* (namespace: string, name: string, result: Result) {
  const [store, id] = [yield* TapeStore, { namespace, session: result.session }]
  const data = frozen({ eval: name, ...result }) as Schema.Json // `frozen` leaves out what is undefined.
  if (isDeepStrictEqual(yield* readEvent(id), asStored(store, data))) return
  yield* (yield* makeHoldTape(store)(id)).append({ kind: "event", name: SCORED, data })
}, Effect.scoped)

const NOT_RUN = { scores: {}, spent: nothingSpent, judging: nothingSpent, unrecorded: 0, denied: 0 }

export const readReport = Effect.fnUntraced(function* (namespace: string, name: string, { scorers, runs }: Plan) {
  const results = yield* Effect.forEach(runs, (labels) =>
    Effect.map(readEvent({ namespace, session: labels.session }), (data): Result => {
      const { scores, spent, judging, unrecorded, denied }: Omit<Result, keyof Labels> = Schema.is(Result)(data)
        ? data
        : NOT_RUN
      const graded = (scorer: string): [string, Graded] => [scorer, scores[scorer] ?? { status: "skipped" }]
      return { ...labels, scores: Record.fromIterableWith(scorers, graded), spent, judging, unrecorded, denied }
    })
  )
  return reportOf(name, namespace, results)
})

/** The latest report of each eval in a namespace, or of the one with this name, from the store alone. */
export const readReports = Effect.fnUntraced(function* (namespace: string, only?: string) {
  const names =
    only === undefined ? (yield* (yield* TapeStore).list(plansIn(namespace))).map((each) => each.session) : [only]
  return yield* Effect.forEach(names, (name) =>
    Effect.flatMap(readPlan(namespace, name), (plan = { round: 0, scorers: [], runs: [] }) =>
      readReport(namespace, name, plan)
    )
  )
})
