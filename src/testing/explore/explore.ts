/** The scenarios of a check. Each run has a mix of its own, since a bug that needs much of one thing is lost in an even mix. */
import * as Tool from "effect/ai/Tool"
import * as Arbitrary from "effect/Arbitrary"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Record from "effect/Record"
import { isJson } from "../../core/data/json.ts"
import type { Envelope } from "../../core/Envelope.ts"
import { textOf } from "../../core/Message.ts"
import * as Generate from "../Generate.ts"
import type { Call, Reply } from "../Reply.ts"
import type { Run } from "../Run.ts"
import type { Fault, FaultKind, Scenario, ScenarioTurn } from "../Scenario.ts"
import { MODEL_FAULTS, STAGES_IN_TURN, STORE_FAULTS } from "../simulation/Saboteur.ts"
import { type ExploringTime, makeTimeExplorer } from "./exploreTime.ts"
import { type Caller, callerOf, type Manner, MANY_WORDS, styleFrom } from "./hostileCalls.ts"
import { type Dice, diceFrom } from "./seeded.ts"

export interface Exploring extends ExploringTime {
  readonly runs: number
  readonly faults: Arbitrary.Arbitrary<ReadonlyArray<Fault>> | false | undefined
  readonly crashes?: "gentle" | "immediate" | undefined
  /** The name of the agent that takes the inbounds. */
  readonly agent: string | undefined
  /** The tokens that the agent's context holds. */
  readonly contextTokens: number
  readonly hasOutput: boolean
}

/** The most turns, steps in a turn, and calls in a step. The first runs are small, so that a simple bug is found small. */
const SIZES: Record<Manner, ReadonlyArray<readonly [number, number, number]>> = {
  following: [
    [2, 4, 1],
    [1, 8, 1],
    [2, 8, 1],
    [1, 16, 2]
  ],
  probing: [
    [1, 2, 4],
    [1, 3, 8],
    [1, 5, 8]
  ],
  mixed: [
    [2, 3, 2],
    [1, 8, 1],
    [3, 3, 3],
    [2, 4, 2],
    [3, 2, 1],
    [12, 1, 1],
    [1, 24, 2],
    [2, 7, 8]
  ]
}

const DAY = 86_400_000
const PAUSES = [0, 600_000, 7_200_000, 2 * DAY, 40 * DAY, 400 * DAY]

/**
 * From run `from`, one run in `every` calls a single tool 70 times, until each tool has had its run.
 * The steps differ in their number of calls, since an agent stops a model that repeats a step exactly.
 */
const REPEATING = { from: 24, every: 4, steps: [8, 6, 8, 6, 8, 6, 8, 6, 8, 6] }

/** The `workOf` a run, on average. While a check is over it, its runs are small. */
const ALLOWANCE = 55

/** A measure of a run's cost that is the same on every machine. Each attempt at a turn reads its whole tape. */
const workOf = ({ tallies, tapes }: Run) => {
  const attempts = tallies.filter(({ stage }) => stage === "RunModel").length
  const longest = Math.max(0, ...tapes.map(({ entries }) => entries.length))
  return tallies.length + attempts * (3 + longest / 12)
}

const FAULT_KINDS = ["model", "store", "crash", "interrupt", "delay", "tool", "service"] as const

const callsIn = (turns: ReadonlyArray<ScenarioTurn>) =>
  turns.flatMap(({ replies = [] }) =>
    replies.flatMap((reply) => (typeof reply === "string" ? [] : (reply.calls ?? [])))
  )

/** Faults for some turns that run together. */
const faultsFor = (
  { below, pick }: Dice,
  turns: ReadonlyArray<ScenarioTurn>,
  kinds: ReadonlyArray<FaultKind>,
  gentle: boolean
) => {
  const [calls, steps] = [callsIn(turns).length, turns.reduce((sum, { replies = [] }) => sum + replies.length + 1, 0)]
  return Arr.makeBy(pick([0, 1, 1, 2, 1 + Math.ceil(steps / 2)]), (): Fault => {
    const [kind, when] = [pick(kinds), pick(["before", "after"] as const)]
    const write = below(2 * calls + 6 * turns.length)
    if (kind === "model") return { kind, at: below(steps), reason: pick(MODEL_FAULTS) }
    if (kind === "store") return { kind, at: write, reason: pick(STORE_FAULTS) }
    if (kind === "crash") return { kind, at: write, when, gentle }
    const inCall = { kind: "interrupt", stage: "ToolHandler" } as const
    if (kind === "tool") return { ...inCall, fails: kind, at: below(calls), when: "before" }
    if (kind === "service") return { ...inCall, fails: kind, at: below(pick([calls, 2 * calls])), when }
    const stage = pick(STAGES_IN_TURN)
    return {
      kind,
      stage,
      when,
      at: below(stage.startsWith("Tool") ? calls : /ModelCall|Context/.test(stage) ? steps : turns.length)
    }
  })
}

/** What tells one outcome of a call from another, without the ids and amounts in it. */
const outcomesOf = ({ tapes }: Run) =>
  tapes.flatMap(({ entries }) =>
    entries.flatMap((entry) => {
      if (entry.kind !== "message" || entry.message.role !== "tool") return []
      const { name, status, content } = entry.message
      return [
        `${name} ${status} ${textOf(content)
          .slice(0, 60)
          .match(/\b[a-z]{4,}\b/gi)
          ?.slice(0, 3)
          .join()}`
      ]
    })
  )

export const makeExplorer = Effect.fnUntraced(function* (options: Exploring) {
  const { seed, hints = [], children = {} } = options
  const dice = yield* diceFrom(seed)
  const { below, chance, pick } = dice
  const sample = <A>(from: Arbitrary.Arbitrary<A>, count: number) =>
    Effect.orDie(Arbitrary.sampleEffect(from, { count, seed }))
  const callersOf = (tools: ReadonlyArray<Tool.Any> = []) =>
    Effect.forEach(tools, (tool) => callerOf(tool, hints, seed))
  const [callers, childCallers] = [yield* callersOf(options.tools), yield* Effect.all(Record.map(children, callersOf))]
  const [texts, contents] = [yield* sample(Generate.text, 30), yield* sample(Generate.content, 60)]
  const envelopes = yield* sample(options.envelopes ?? Generate.envelope, 200)
  const plans = options.faults ? yield* sample(options.faults, Math.min(options.runs, 1_000)) : undefined

  /** The scenarios that first reached some outcome. Later runs go on from them, which is how deep states are reached. */
  const promising: Array<ReadonlyArray<ScenarioTurn>> = []
  const outcomes = new Set<string>()
  let hasServices = false
  let work = 0
  const time = makeTimeExplorer(dice, options)

  /** A random part of the tools: one, a few or all. */
  const someOf = (all: ReadonlyArray<Caller>) => {
    const share = pick([0, 0.5, 0.7, 1, 1])
    const some = all.filter(() => chance(share))
    return some.length > 0 || all.length === 0 ? some : [pick(all)]
  }

  /** One tool many times over, after a call to each of the few before it, which may give it ids. */
  const repeating = (index: number): Scenario => {
    const style = { ...styleFrom(dice, "following"), used: 0.5, changed: 0, words: MANY_WORDS }
    const replies = [
      ...callers.slice(Math.max(0, index - 3), index).map((caller) => ({ calls: [caller(dice, style)] })),
      ...REPEATING.steps.map((calls) => ({ calls: Arr.makeBy(calls, () => callers[index]!(dice, style)) }))
    ]
    const turn = { envelope: simplest[0]!, replies }
    return { version: 2, turns: [{ ...turn, approvals: callsIn([turn]).map(() => true) }] }
  }

  const next = (run: number): Scenario => {
    const repeated = (run - REPEATING.from) / REPEATING.every
    if (callers[repeated] !== undefined) return repeating(repeated)
    const isThrifty = work > ALLOWANCE * (run + 20)
    const manner = pick<Manner>(["following", "probing", "mixed", "mixed"])
    const style = styleFrom(dice, manner)
    const [mostTurns, mostSteps, mostCalls] = isThrifty
      ? [1, 2, 1]
      : SIZES[manner][below(Math.min(SIZES[manner].length, 1 + Math.floor(run / 4)))]!
    const [own, repeats, fills, isWordy] = [someOf(callers), pick([0, 0, 0.2, 0.7]), chance(0.12), chance(0.25)]
    /** Tools are mostly listed in the order of their use. */
    const isInOrder = manner === "following" && chance(0.6)
    const [chats, approves] = [pick([1, 1, 2, 3]), pick([1, 0.7, 0.3, 0])]
    const isConcurrent = options.concurrent && chance(manner === "probing" ? 0.1 : 0.55)
    const [isRouted, meddles] = [isConcurrent && chance(0.5), isConcurrent ? pick([0, 0.3, 0.6]) : 0]
    const upTo = (most: number) => (chance(0.5) ? most : 1 + below(most))

    const repliesBy = (all: ReadonlyArray<Caller>, steps: number, most = isConcurrent ? 3 : Infinity): Array<Reply> => {
      const made: Array<Call> = []
      let at = chance(0.7) ? -1 : below(all.length)
      const nextTool = () => (isInOrder && chance(0.85) ? all[++at % all.length]! : pick(all))
      const call = () => {
        const again = made.length > 0 && chance(repeats) ? pick(made.slice(-3)) : undefined
        return (made[made.length] = again ?? (all.length > 0 ? nextTool()(dice, style) : { name: "unknown" }))
      }
      return Arr.makeBy(steps, () => ({
        calls: Arr.makeBy(1 + below(Math.min(mostCalls, most)), call),
        ...(isWordy && {
          text: pick(texts),
          reasoning: pick([undefined, "Thinking."]),
          finish: pick([undefined, "length", "stop"] as const)
        }),
        // A reply that says that the context is nearly full brings on a compaction.
        ...(fills &&
          chance(0.3) && { usage: { inputTokens: Math.floor(0.85 * options.contextTokens), outputTokens: 1 } })
      }))
    }
    const envelopeFor = (chatId: number) =>
      options.envelopes !== undefined || (!isConcurrent && chats === 2)
        ? pick(envelopes)
        : { content: pick(contents), channel: "test", chatId }
    const turnWith = (
      envelope: Envelope,
      replies = repliesBy(own, upTo(isConcurrent ? Math.min(mostSteps, 4) : mostSteps))
    ): ScenarioTurn => {
      const answer = isWordy && !options.hasOutput ? [{ text: pick(texts), quotesResult: below(3) }] : []
      // A router stores only plain data.
      const router = isRouted && isJson(envelope) ? "follow_up" : undefined
      return {
        envelope,
        replies: [...replies, ...answer],
        children: Record.map(childCallers, (all) => repliesBy(someOf(all), 1 + below(2), 2)),
        approvals: Arr.makeBy(callsIn([{ envelope, replies }]).length + 2, () => chance(approves)).slice(
          chance(0.1) ? -1 : 0
        ),
        ...(router && { router, answersEarly: chance(0.3) })
      }
    }

    /** A turn, and what arrives while it runs. */
    const round = (): Array<ScenarioTurn> => {
      const chat = below(chats)
      const first = { ...turnWith(envelopeFor(chat + 1)), ...(chance(0.25) && { pauseMs: pick(PAUSES) }) }
      if (!isConcurrent) return [first]
      const point = () => 1 + below(3 * first.replies!.length + 1)
      // Sessions that make the same calls at the same time are the likeliest to race.
      const others = Arr.makeBy(pick([1, 1, 2]), (index) => ({
        ...turnWith(envelopeFor(((chat + index + 1) % 3) + 1), chance(0.5) ? [...first.replies!] : undefined),
        during: chance(0.8) ? 0 : point()
      })).filter(() => meddles < 0.6 || chance(0.3))
      const late = Arr.makeBy(3, () => {
        const turn = turnWith(options.envelopes ? first.envelope : envelopeFor(chat + 1), repliesBy(own, 1))
        return {
          ...turn,
          during: point(),
          ...(turn.router && { router: pick(["steer", "steer", "follow_up", "process"] as const) })
        }
      }).filter(() => chance(meddles))
      const cancel = chance(meddles) && {
        cancel: { at: point(), delayMs: pick([0, 1, 1, 2, 6, 30]), quit: chance(0.3) }
      }
      return [{ ...first, ...cancel }, ...others, ...late]
    }

    const all = hasServices ? [...FAULT_KINDS, ...Arr.replicate("service" as const, 4)] : FAULT_KINDS.slice(0, -1)
    // Half of all runs have no fault, and most others have one kind.
    const kinds = options.faults !== undefined || chance(0.5) ? [] : chance(0.7) ? [pick(all)] : all
    const withFaults = (turns: ReadonlyArray<ScenarioTurn>) =>
      kinds.length === 0
        ? turns
        : turns.with(0, { ...turns[0]!, faults: faultsFor(dice, turns, kinds, options.crashes !== "immediate") })
    const before = !isThrifty && promising.length > 0 && chance(0.35) ? pick(promising) : []
    const rounds = Arr.makeBy(upTo(isConcurrent ? Math.min(mostTurns, 2) : mostTurns), round)
    const [turns, faults] = [[...before, ...rounds.flatMap(withFaults)], plans?.[run % plans.length] ?? []]
    const interleaving = isConcurrent ? { seed: below(1e6), preempt: pick([0, 0.05, 0.3]) } : undefined
    return time.add({ version: 2, turns, faults, ...(interleaving && { interleaving }) })
  }

  const learn = (run: Run) => {
    work += workOf(run)
    hasServices ||= run.unreliableCalls > 0
    const before = outcomes.size
    for (const outcome of outcomesOf(run)) outcomes.add(outcome)
    if (outcomes.size > before && run.requests.length <= 20) promising.push(run.scenario.turns)
  }

  const known = new Set([options.tools ?? [], ...Object.values(children)].flat().map(({ name }) => name))
  /** Takes up the tools that only a request shows, such as a session pack's, and gives their names. */
  const learnTools = Effect.fnUntraced(function* ({ requests }: Run) {
    const names: Array<string> = []
    for (const { agent = "", tools } of requests) {
      const own = agent === options.agent ? callers : childCallers[agent]
      for (const { name, parameters } of tools) {
        if (own === undefined || known.has(name)) continue
        known.add(name)
        names.push(name)
        // A tool whose JSON Schema cannot be sampled is never called, and the report warns of that.
        const caller = yield* Effect.exit(callerOf(Tool.dynamic(name, { parameters }), hints, seed))
        if (caller._tag === "Success") own.push(caller.value)
      }
    }
    return names
  })

  /** The plainest envelopes, for shrinking. */
  const simplest: ReadonlyArray<Envelope> = options.envelopes
    ? envelopes.toSorted((a, b) => JSON.stringify(a).length - JSON.stringify(b).length).slice(0, 1)
    : [1, 2, 3].map((chatId) => ({ content: "Hello", channel: "test", chatId }))
  return { next, learn, learnTools, learnWaits: time.learn, simplest }
})
