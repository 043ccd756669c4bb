/** Takes today's agents through the stored sessions, and gathers all that would differ. */
import * as Arr from "effect/Array"
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { hash } from "node:crypto"
import type * as Agent from "../../agent/Agent.ts"
import { type ConfigurationError, InvalidInput, type PluginError, type StoreError } from "../../core/Errors.ts"
import { type Time, timeOf } from "../../core/text/time.ts"
import type { AnyPlugin } from "../../plugin/Contribution.ts"
import type { Options, Required } from "../../runtime/open.ts"
import { findDue, readTimers } from "../../session/timers.ts"
import type { Model } from "../../stage/Model.ts"
import type { Entry } from "../../tape/Entry.ts"
import { isDamage, list } from "../../tape/operations/sessions.ts"
import type { Store } from "../../tape/siblings.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { holderOf } from "../../tape/turns.ts"
import { attemptsOf } from "../replay/attempts.ts"
import { checkState, checkTimer, checkWaiting } from "./ahead.ts"
import { checkAttempt, type Today } from "./attempt.ts"
import { type Case, type Finding, Findings, KINDS, unjudged } from "./findings.ts"
import { compareRequests, type Pair } from "./requests.ts"
import { originOf, readStored, type Stored } from "./stored.ts"
import { openToday } from "./today.ts"

/** Which sessions `Test.preflight` checks. The default is all those of the namespace `default`. */
export interface PreflightOptions {
  readonly namespace?: string | undefined
  readonly session?: string | undefined
  /** Only the turns from this time on. */
  readonly since?: Time | undefined
  /** Only the turns before this time. */
  readonly until?: Time | undefined
  /** Only the turns of the agent with this name. */
  readonly agent?: string | undefined
  /** At most this many sessions. They are picked by a hash of their names, so each run picks the same ones. */
  readonly sample?: number | undefined
  readonly onProgress?:
    | ((progress: { readonly done: number; readonly total: number }) => Effect.Effect<void>)
    | undefined
}

/** The result of `Test.preflight`: what would go differently in the stored sessions. */
export interface PreflightReport {
  /** How many sessions were checked. */
  readonly sessions: number
  /** How many turns were checked. */
  readonly turns: number
  /** The differences. Calls that were denied and would now run come first. */
  readonly findings: ReadonlyArray<Finding>
  /** The reasons that some things could not be compared. */
  readonly unjudged: ReadonlyArray<Finding<"unjudged">>
  /** About how many tokens a provider could no longer read from its cache, with none counted for two causes. */
  readonly cachedTokens: number
}

/** A runtime keeps something of each session for minutes, so it is opened afresh after this many. */
const BATCH = 1_000

type IsWanted = (agent: string | undefined, at?: number) => boolean

/** The runtimes of `Hosts.of`, each of which is opened when it is first needed. */
type Todays = (channel: unknown) => Arr.NonEmptyReadonlyArray<ReturnType<typeof openToday>>

const differencesIn = ({ cases, pairs }: Effect.Success<ReturnType<typeof checkAttempt>>) =>
  cases.length + compareRequests(pairs).cases.length

const checkSession = Effect.fnUntraced(function* (todays: Todays, store: Store, stored: Stored, isWanted: IsWanted) {
  const [cases, pairs, turns]: [Array<Case>, Array<Pair>, Set<number>] = [[], [], new Set()]
  let last: Today | undefined
  for (const attempt of attemptsOf(stored.entries)) {
    const { agent } = holderOf({ start: attempt.start, entries: attempt.earlier, end: undefined })
    if (attempt.prompt === undefined || !isWanted(agent, attempt.entries[0]!.at)) continue
    const origin = yield* originOf(store, stored.id, attempt.start)
    const [own, ...others] = todays(origin.channel)
    let checked = yield* checkAttempt((last = yield* own), stored, attempt)
    // The tape does not say which host resumed a turn, so the one that differs least is taken to have.
    for (const other of attempt.isResume || origin.wasResumed ? others : []) {
      if (differencesIn(checked) === 0) break
      const again = yield* checkAttempt(yield* other, stored, attempt)
      if (differencesIn(again) < differencesIn(checked)) checked = again
    }
    cases.push(...checked.cases)
    pairs.push(...checked.pairs)
    turns.add(attempt.turn)
  }
  const requests = compareRequests(pairs)
  if (last !== undefined) cases.push(...(yield* checkWaiting(last, stored)), ...checkState(last, stored))
  let timers = 0
  for (const timer of (yield* readTimers(store, stored.id)).live.values()) {
    const today = yield* todays(timer.message.envelope?.["channel"])[0]
    const [firstAgent] = today.models.keys()
    if (!isWanted(timer.message.agent ?? firstAgent)) continue
    cases.push(...(yield* checkTimer(today, stored, timer)))
    timers++
  }
  return { ...requests, cases: cases.concat(requests.cases), turns: turns.size, isChecked: turns.size + timers > 0 }
})

const hashOf = (session: string) => hash("sha256", session)

/** A session may have a timer and no entry yet. */
const sessionsFor = Effect.fnUntraced(function* (
  namespace: string,
  since: number,
  { session, sample }: PreflightOptions
) {
  if (sample !== undefined && !(Number.isInteger(sample) && sample > 0))
    return yield* new InvalidInput({
      message: `The sample is ${sample}. It must be a whole number of sessions, 1 or more.`
    })
  const written = (yield* list(namespace)).filter(({ updatedAt }) => updatedAt >= since)
  const timed = (yield* findDue(yield* TapeStore, Date.UTC(10_000), namespace)).sessions
  const all = [...new Set([...written, ...timed].map((each) => each.session))].filter(
    (each) => each === (session ?? each)
  )
  if (sample === undefined) return all
  const picked = new Set(all.map(hashOf).sort().slice(0, sample))
  return all.filter((each) => picked.has(hashOf(each)))
})

const unknownModel = (agents: ReadonlySet<string>): Finding<"unjudged"> => ({
  kind: "unjudged",
  cause: `Whether the model changes, for ${[...agents].join(", ")}. None is given, it cannot be built, or each turn chooses one.`,
  count: agents.size,
  sessions: [],
  example: ""
})

/** For a program that sets its agents up in several ways, as the command does for a terminal and for a gateway. */
interface Hosts {
  /** Every set-up, beginning with the one that takes this channel's turns. */
  readonly of: (channel: unknown) => Arr.NonEmptyReadonlyArray<Options<Agent.Any, AnyPlugin>>
  /** Is given each session's entries before that session is checked. */
  readonly onSession?: (entries: ReadonlyArray<Entry>) => void
}

export const preflightOf = Effect.fnUntraced(
  function* (hosts: Hosts, which: PreflightOptions = {}) {
    const { namespace = "default", onProgress } = which
    const since = which.since === undefined ? -Infinity : yield* timeOf(which.since)
    const until = which.until === undefined ? Infinity : yield* timeOf(which.until)
    if (since >= until) return yield* new InvalidInput({ message: '"since" must be an earlier time than "until".' })
    const isWanted: IsWanted = (agent, at) =>
      agent === (which.agent ?? agent) && (at === undefined || (at >= since && at < until))
    const store = yield* TapeStore
    const names = yield* sessionsFor(namespace, since, which)
    const [found, keys, unknownModels] = [new Findings(), new Map(), new Set<string>()]
    const totals = { sessions: 0, turns: 0, cachedTokens: 0 }
    let done = 0

    const checkAll = Effect.fnUntraced(function* (batch: ReadonlyArray<string>) {
      const [at, opened] = [yield* Clock.currentTimeMillis, new Map<unknown, Today>()]
      const open = Effect.fnUntraced(function* (options: Options<Agent.Any, AnyPlugin>) {
        if (!opened.has(options)) opened.set(options, yield* openToday(options, at, keys))
        return opened.get(options)!
      })
      const todays: Todays = (channel) => Arr.map(hosts.of(channel), open)
      // With no session, the plugins are still opened, so that a broken one is reported.
      if (batch.length === 0) yield* todays(undefined)[0]
      for (const session of batch) {
        const { cases, turns, cachedTokens, isChecked } = yield* readStored(store, { namespace, session }).pipe(
          Effect.flatMap(
            (stored) => (hosts.onSession?.(stored.entries), checkSession(todays, store, stored, isWanted))
          ),
          Effect.catchIf(isDamage, ({ message }) =>
            Effect.succeed({
              cases: [unjudged("A session is damaged.", 0, message)],
              turns: 0,
              cachedTokens: 0,
              isChecked: false
            })
          )
        )
        found.add(session, cases)
        totals.sessions += Number(isChecked)
        totals.turns += turns
        totals.cachedTokens += cachedTokens
        if (onProgress !== undefined) yield* onProgress({ done: ++done, total: names.length })
      }
      for (const { models } of opened.values())
        for (const [agent, { id }] of models) if (id === undefined) unknownModels.add(agent)
    }, Effect.scoped)

    yield* Effect.forEach(names.length > 0 ? Arr.chunksOf(names, BATCH) : [[]], checkAll, { discard: true })
    const ofModels = unknownModels.size === 0 ? [] : [unknownModel(unknownModels)]
    return {
      ...totals,
      findings: KINDS.flatMap((kind) => found.of(kind)),
      unjudged: [...found.of("unjudged"), ...ofModels]
    }
  },
  Effect.provideService(References.TracerEnabled, false)
)

/**
 * Runs today's agents and plugins over the sessions in the `TapeStore`, and reports all that would go differently.
 * It calls no model, runs no tool and writes nothing. `options` are those of `Capstan.layer`.
 *
 * @example
 * const { findings } = yield* Test.preflight({ agents: [support] }, { since: "2030-01-01T00:00:00Z" })
 */
// This is where the options' types are erased. The signature asks the caller for what they need.
export const preflight = ((options: Options<Agent.Any, AnyPlugin>, which?: PreflightOptions) =>
  preflightOf({ of: () => [options] }, which)) as unknown as <
  Agents extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  R = never,
  Shared extends AnyPlugin = never
>(
  options: Options<Agents, Plugins, R, Shared>,
  which?: PreflightOptions
) => Effect.Effect<
  PreflightReport,
  StoreError | InvalidInput | PluginError | ConfigurationError,
  TapeStore | Exclude<Required<Agents, Plugins | Shared, R, Shared>, Model>
>
