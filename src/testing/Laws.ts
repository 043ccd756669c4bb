/** The laws of the tape and the rules of the stages, as checks of a run. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Exit from "effect/Exit"
import { isDeepStrictEqual } from "node:util"
import { describe, InvalidInput, StageError, StoreError } from "../core/Errors.ts"
import { violationsIn } from "../tape/laws/violations.ts"
import { tapeKey } from "../tape/store/storeRules.ts"
import type { TapeId } from "../tape/TapeStore.ts"
import { dueFault } from "./simulation/timerLog.ts"
import { type Law, law } from "./Law.ts"
import type { SeenRequest } from "./Recorded.ts"
import type { Run, Tally } from "./Run.ts"

/** The law that every entry which the store acknowledged reads back as it was written. */
export const nothingIsLost = law("nothing is lost", ({ tapes }) => {
  for (const { session, entries, acknowledged } of tapes) {
    const kept = new Map(entries.map((entry) => [entry.position, entry]))
    const lost = acknowledged.find((entry) => !isDeepStrictEqual(kept.get(entry.position), entry))
    if (lost) return `Entry ${lost.position} of session "${session}" was acknowledged, and does not read back the same.`
  }
  return true
})

/** The law that every tape passes the checks of `Tapes.verify`, which are the six laws of tapes. */
export const tapesAreLawful = law("tapes are lawful", ({ tapes }) => {
  const [first] = tapes.flatMap(({ entries }) => violationsIn(entries))
  return first && `Law ${first.law}, at entry ${first.position}: ${first.message}`
})

/** The law that a strict provider would accept every model request. */
export const requestsAreAcceptable = law("requests are acceptable", ({ refusals }) => refusals[0])

/**
 * The law that an agent's system prompt and tools stay the same through a session. A recorded change is valid on a
 * tape, but costs the provider's cache.
 */
export const cacheStaysWarm = law("the cache stays warm", ({ requests }) => {
  const first = new Map<string, SeenRequest>()
  for (const request of requests.filter(({ purpose }) => purpose === "step")) {
    const key = JSON.stringify([request.agent, request.session])
    const { system, tools } = first.get(key) ?? first.set(key, request).get(key)!
    if (system !== request.system) {
      return `The system prompt changed from ${JSON.stringify(system)} to ${JSON.stringify(request.system)}.`
    }
    if (!isDeepStrictEqual(tools, request.tools)) return "The tools changed."
  }
  return true
})

/** The law that a handler starts once for a call, unless its tool is read-only or idempotent. */
export const toolsStartOnce = law("a tool starts once", ({ calls }) => {
  const twice = calls.find(
    ({ id, isRepeatable }, index) => !isRepeatable && calls.findIndex((other) => other.id === id) < index
  )
  return twice && `"${twice.name}" started twice for the call "${twice.id}".`
})

/**
 * The law that a call which is recorded as denied never reached its handler, or did not reach it again after a wait.
 */
export const deniedToolsNeverRun = law("a denied tool never runs", ({ calls, tapes }) => {
  const waiting = new Set<string>()
  for (const entry of tapes.flatMap(({ entries }) => entries)) {
    if (entry.kind === "tool_started") waiting.delete(entry.callId)
    if (entry.kind === "approval_requested" && entry.waitsFor) waiting.add(entry.callId)
  }
  const ran = calls.find(({ id, status }) => status === "denied" && !waiting.has(id))
  return ran && `"${ran.name}" ran with ${JSON.stringify(ran.arguments)}, and its result says that it was denied.`
})

const miscounted = (tallies: ReadonlyArray<Tally>) =>
  tallies.find(
    ({ ended, fired }) => fired > 1 || (ended === "ended" && fired < 1) || (ended === "waiting" && fired > 0)
  )

/** The law that the `SaveState` stage itself, inside its middleware, runs exactly once for each run of `RunModel`. */
export const savesOnce = law("state is saved exactly once", ({ tallies }) => {
  const wrong = miscounted(tallies.filter(({ stage }) => stage === "RunModel"))
  return wrong && `State was saved ${wrong.fired} times for one run of the model stage.`
})

/** The law that an after-hook fires exactly once for a call that ends, and not for one that waits. */
export const afterHooksFireOnce = law("after-hooks fire exactly once", ({ tallies }) => {
  const wrong = miscounted(tallies.filter(({ stage }) => stage !== "RunModel"))
  return wrong && `An after-hook fired ${wrong.fired} times for one ${wrong.stage}.`
})

/** The law that a closed runtime leaves no fiber running, and no `Test.resource` held. */
export const resourcesAreReleased = law("resources are released", ({ leaks }) =>
  leaks.length === 0 ? true : `The runtime closed, and left behind: ${leaks.join(", ")}.`
)

/**
 * The law that a turn which no fault struck neither hangs nor breaks. A limit, or an error of your own, may still end
 * it.
 */
export const turnsDoNotBreak = law("turns do not break", ({ turns }) => {
  for (const [index, { exit, faults }] of turns.entries()) {
    if (Exit.isSuccess(exit)) continue
    const error = Cause.squash(exit.cause)
    const isExcused = error instanceof StoreError && faults.some(({ kind }) => kind === "store")
    const isBreak = [StageError, StoreError, InvalidInput].some((type) => error instanceof type)
    if (Cause.hasDies(exit.cause) || (isBreak && !isExcused)) return `Turn ${index + 1} failed: ${describe(error)}`
  }
  return true
})

const entriesOf = ({ tapes }: Run, id: TapeId) => tapes.find((tape) => tapeKey(tape) === tapeKey(id))?.entries ?? []

/** The law that the router finishes all the work that it has accepted, once faults have stopped. */
export const nothingIsStuck = law(
  "nothing is left stuck",
  ({ queued: [left] }) =>
    left && `Session "${left.session}" still has "${left.key}" in its inbox, after the calm phase.`
)

/**
 * The law that each message which the router accepted ends exactly once: it is handled, is said as a steer, or is
 * dropped.
 */
export const messagesEndOnce = law("each message ends exactly once", (run) => {
  for (const { key, ...id } of run.messages) {
    const ends = entriesOf(run, id).filter((entry) => "key" in entry && entry.key === `message:${key}`)
    if (ends.length !== 1) return `The message "${key}" of session "${id.session}" ended ${ends.length} times.`
  }
  return true
})

/** The law that a session's messages have their turns in the order that the router accepted them. */
export const messagesKeepOrder = law("messages keep their order", (run) => {
  for (const messages of Object.values(Arr.groupBy(run.messages, tapeKey))) {
    const accepted = messages.map(({ key }) => key)
    const started = entriesOf(run, messages[0]!).flatMap((entry) =>
      entry.kind === "turn_started" ? accepted.filter((key) => key === entry.key) : []
    )
    if (
      !isDeepStrictEqual(
        started,
        accepted.filter((key) => started.includes(key))
      )
    )
      return `Session "${messages[0]!.session}" accepted ${accepted.join(", ")}, and took ${started.join(", ")}.`
  }
  return true
})

/** The law that each timer, each end of a wait and each report of a background child comes once, and never early. */
export const dueItemsFireOnce = law("each due item fires once, and never early", dueFault)

/** Every built-in law, the most telling first. It is the default `laws` of a check or a simulation. */
export const all: ReadonlyArray<Law> = [
  nothingIsLost,
  requestsAreAcceptable,
  deniedToolsNeverRun,
  toolsStartOnce,
  tapesAreLawful,
  savesOnce,
  afterHooksFireOnce,
  turnsDoNotBreak,
  nothingIsStuck,
  messagesEndOnce,
  messagesKeepOrder,
  dueItemsFireOnce,
  cacheStaysWarm,
  resourcesAreReleased
]
