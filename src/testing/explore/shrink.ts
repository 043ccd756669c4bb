/** Makes a failing scenario as small as it can, by taking parts away while the same law stays broken. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { isDeepStrictEqual } from "node:util"
import type { Envelope } from "../../core/Envelope.ts"
import type { Call } from "../Reply.ts"
import type { Run } from "../Run.ts"
import type { Scenario, ScenarioTurn } from "../Scenario.ts"
import { withLeaf } from "./seenValues.ts"
import { leavesOf } from "./values.ts"

/** The fields that may be left out, and the numbers that may be made smaller. */
const OPTIONAL = new Set(
  "restMs laterMs cron events late interleaving preempt faults children approvals replies pauseMs during router answersEarly cancel delayMs quit text quotesResult reasoning finish usage id uses change second secondFrom pick".split(
    " "
  )
)
const COUNTS = new Set(["at", "pick", "second", "during", "choices", "delayMs"])
const OPAQUE = new Set(["path", "usage"])

/** An array without each half, then each quarter, and so on down to each item. */
function* shorter<A>(items: ReadonlyArray<A>): Generator<Array<A>> {
  for (let size = Math.ceil(items.length / 2); size >= 1; size = size === 1 ? 0 : Math.ceil(size / 2))
    for (let from = 0; from < items.length; from += size) yield items.toSpliced(from, size)
}

const lower = (number: number) =>
  [
    ...new Set([0, 1, Math.trunc(number / 2), Math.trunc(number * 0.8), Math.trunc(number), number - Math.sign(number)])
  ].filter((each) => Math.abs(each) < Math.abs(number))

/** A call without each item of each array in its arguments. The `uses` of later items move up with them. */
function* withoutItems({ arguments: json = {}, uses = [], ...call }: Call): Generator<Call> {
  const items = leavesOf(json).flatMap(([path]) =>
    path.flatMap((index, depth) => (typeof index === "number" ? [{ array: path.slice(0, depth), index }] : []))
  )
  for (const { array, index } of Arr.dedupeWith(items, isDeepStrictEqual))
    yield {
      ...call,
      arguments: withLeaf(json, array, (all) => (Array.isArray(all) ? all.toSpliced(index, 1) : all)),
      uses: uses.flatMap((use) => {
        const at = Number(use.path[array.length])
        if (at < index || array.some((key, depth) => key !== use.path[depth])) return [use]
        return at === index ? [] : [{ ...use, path: use.path.with(array.length, at - 1) }]
      })
    }
}

/** How to simplify: how many levels down, and to which envelopes. Inside a call's arguments, anything may change. */
interface Reach {
  readonly depth: number
  readonly envelopes: ReadonlyArray<Envelope>
  readonly isFree?: boolean
}

/** Simpler values of a field. */
function* simpler(value: unknown, key: string, reach: Reach): Generator<unknown> {
  const { depth, envelopes, isFree } = reach
  if (!isFree && key === "envelope") {
    const at = envelopes.findIndex((each) => isDeepStrictEqual(each, value))
    return yield* at < 0 ? envelopes : envelopes.slice(0, at)
  }
  if (typeof value === "number" && (isFree || COUNTS.has(key))) return yield* lower(value)
  if (typeof value === "string" && isFree && value.length > 1) return yield* ["a", value.slice(0, value.length / 2)]
  if (depth === 0 || !Predicate.isObjectKeyword(value) || (!isFree && OPAQUE.has(key))) return
  // Outside arguments, only a call has `uses`.
  if (depth === Infinity && !isFree && "uses" in value) yield* withoutItems(value as Call)
  const [fields, isArray] = [Object.entries(value), Array.isArray(value)]
  const rebuilt = (entries: typeof fields) => (isArray ? entries.map(([, item]) => item) : Object.fromEntries(entries))
  if (Array.isArray(value)) yield* shorter(value)
  for (const [at, [name]] of fields.entries())
    if (!isArray && (isFree || key === "children" || OPTIONAL.has(name))) yield rebuilt(fields.toSpliced(at, 1))
  for (const [at, [name, item]] of fields.entries()) {
    const inner = { envelopes, depth: depth - 1, isFree: isFree || name === "arguments" }
    for (const each of simpler(item, name, inner)) yield rebuilt(fields.with(at, [name, each]))
  }
}

function* smaller(scenario: Scenario, reach: Reach): Generator<Scenario> {
  // It leaves out only what a scenario may lack.
  yield* simpler(scenario, "", reach) as Generator<Scenario>
  const { turns, interleaving } = scenario
  for (const [at, second] of turns.entries()) {
    const first = turns[at - 1]
    if (first === undefined) continue
    const replies = [...(first.replies ?? []), ...(second.replies ?? [])]
    const approvals = [...(first.approvals ?? []), ...(second.approvals ?? [])]
    yield { ...scenario, turns: turns.toSpliced(at - 1, 2, { ...first, replies, approvals }) }
  }
  // A turn that is on a fork, or arrives during another, may need no more than a chat of its own.
  for (const [at, { router, during, answersEarly: _, ...turn }] of turns.entries())
    if (router === "process" || during !== undefined)
      for (const envelope of reach.envelopes) yield { ...scenario, turns: turns.with(at, { ...turn, envelope }) }
  if (reach.depth === Infinity && interleaving !== undefined && interleaving.choices === undefined)
    for (const choices of [10, 100, 1_000]) yield { ...scenario, interleaving: { ...interleaving, choices } }
}

/** Taking a step away moves the writes and the races after it, so the same faults and arrivals are tried earlier, and other seeds. */
function* nearby(scenario: Scenario): Generator<Scenario> {
  const { faults = [], interleaving, turns } = scenario
  const timings = turns.flatMap(({ faults = [], cancel, during }) => [
    ...faults,
    ...(cancel ? [cancel] : []),
    { at: during ?? 0 }
  ])
  for (let by = 1; by <= Math.min(6, Math.max(0, ...[...faults, ...timings].map(({ at }) => at))); by++) {
    const earlier = <A extends { readonly at: number }>(timing: A): A => ({
      ...timing,
      at: Math.max(0, timing.at - by)
    })
    const earlierTurn = ({ faults, cancel, during, ...turn }: ScenarioTurn): ScenarioTurn => ({
      ...turn,
      ...(faults && { faults: faults.map(earlier) }),
      ...(cancel && { cancel: earlier(cancel) }),
      ...(during !== undefined && { during: earlier({ at: during }).at })
    })
    yield { ...scenario, ...(scenario.faults && { faults: faults.map(earlier) }), turns: turns.map(earlierTurn) }
  }
  for (let seed = 0; interleaving !== undefined && seed < 6; seed++)
    yield { ...scenario, interleaving: { ...interleaving, seed } }
}

/** The most model requests that one shrinking simulates, with a few counted for each scenario. */
const MOST_WORK = 12_000

/** Whole turns and faults go first, then steps, then calls, and last the values in them. */
const DEPTHS = [2, 4, 6, Infinity]

/** `failureOf` runs a scenario, and gives its failure if that is the one being looked for. */
export const shrink = Effect.fnUntraced(function* <Failure extends { readonly run: Run }>(
  first: Failure,
  envelopes: ReadonlyArray<Envelope>,
  failureOf: (scenario: Scenario) => Effect.Effect<Failure | undefined>
) {
  let [least, work] = [first, 0]
  /** Goes once through the candidates, keeping each that fails. It says whether any did. */
  const pass = Effect.fnUntraced(function* (depth: number, variantsOf: (candidate: Scenario) => Iterable<Scenario>) {
    const before = least
    let candidates = smaller(least.run.scenario, { depth, envelopes })
    for (let passed = 0; work < MOST_WORK;) {
      const { done, value: candidate } = candidates.next()
      if (done) break
      let found: Failure | undefined
      for (const variant of variantsOf(candidate)) {
        work += 3 + least.run.requests.length
        if ((found = yield* failureOf(variant))) break
      }
      if (found === undefined) passed++
      else {
        least = found
        candidates = smaller(least.run.scenario, { depth, envelopes })
        for (let skipped = 0; skipped < passed; skipped++) candidates.next()
      }
    }
    return least !== before
  })

  for (let before; before !== least;) {
    before = least
    for (const depth of DEPTHS)
      while ((yield* pass(depth, (candidate) => [candidate])) || (depth < Infinity && (yield* pass(depth, nearby))));
  }
  return least
})
