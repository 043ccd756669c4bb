/** Records an eval's plan and its runs' results, where `tape/evalResults.ts` reads them. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import type * as Schema from "effect/Schema"
import { isDeepStrictEqual } from "node:util"
import { frozen } from "../../core/data/frozen.ts"
import { type EvalResult, type Plan, plansIn, readPlan, readScored, SCORED } from "../../tape/evalResults.ts"
import { makeHoldTape } from "../../tape/holdTape.ts"
import { asStored } from "../../tape/redaction.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { lastTurn } from "../../tape/turns.ts"
import { readTree } from "./tapes.ts"
import type { Tools } from "./tools.ts"

export const writePlan = Effect.fnUntraced(function* (namespace: string, name: string, plan: Plan) {
  const store = yield* TapeStore
  const lease = yield* store.acquire({ namespace: plansIn(namespace), session: name })
  if (isDeepStrictEqual(yield* readPlan(namespace, name), plan)) return
  yield* store.append(lease, [{ position: lease.length, at: yield* Clock.currentTimeMillis, kind: "anchor", ...plan }])
}, Effect.scoped)

export const TALLIED = "eval.tallied"

/** Moves the tallies of a run's sessions to its tape, so that a law can judge the run at a later start too. */
export const writeTallies = Effect.fnUntraced(function* (id: TapeId, bySession: Tools["tallies"]) {
  const tallies = [...(yield* readTree(id))].flatMap(([session, entries]) => {
    // A child in the background may be at work still.
    const own = (lastTurn(entries)?.end && bySession.get(session)) ?? []
    bySession.delete(session)
    return own.map((tally) => ({ ...tally, ended: tally.ended ?? "ended" }))
  })
  if (tallies.length > 0)
    yield* (yield* makeHoldTape(yield* TapeStore)(id)).append({ kind: "event", name: TALLIED, data: tallies })
}, Effect.scoped)

export const writeResult = Effect.fnUntraced(function* (namespace: string, name: string, result: EvalResult) {
  const [store, id] = [yield* TapeStore, { namespace, session: result.session }]
  const data = frozen({ eval: name, ...result }) as Schema.Json // `frozen` leaves out what is undefined.
  if (isDeepStrictEqual(yield* readScored(id), asStored(store, data))) return
  yield* (yield* makeHoldTape(store)(id)).append({ kind: "event", name: SCORED, data })
}, Effect.scoped)
