/** Runs an eval. Each run is a session whose name says all that went into it, so whatever is stored is not run again. */
import * as Arr from "effect/Array"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Scope from "effect/Scope"
import type * as Agent from "../../agent/Agent.ts"
import { decoderOf } from "../../agent/output.ts"
import { Approver } from "../../agent/tools/approval.ts"
import { answer } from "../../core/Answer.ts"
import { clip } from "../../core/text/clip.ts"
import {
  ConfigurationError,
  describe,
  type InvalidInput,
  type PluginError,
  type StoreError
} from "../../core/Errors.ts"
import type { Content } from "../../core/Message.ts"
import { checkName } from "../../core/text/names.ts"
import { addSpent, nothingSpent, type Spent } from "../../core/Spent.ts"
import type { AgentRuntime } from "../../stage/AgentRuntime.ts"
import { type TapeId, TapeStore } from "../../tape/TapeStore.ts"
import { AskJudge, type Run, type Score } from "./scorers.ts"
import { type EvalCase, checkCases, inputsOf } from "./cases.ts"
import type { Definition, Eval } from "./definition.ts"
import { digestOf } from "./fingerprint.ts"
import { type Graded, type Labels, readPlan, resultsOf } from "../../tape/evalResults.ts"
import { problemWithLaw } from "./law.ts"
import { type Report, reportOf } from "./report.ts"
import { writePlan, writeResult, writeTallies } from "./stored.ts"
import { callsIn, decodedFor, readTree, spentIn, turnsIn } from "./tapes.ts"
import { type Tools, UNRECORDED } from "./tools.ts"
import { openJudge, type OpenVariant, openVariant, problemWith } from "./variants.ts"

export interface RunOptions {
  /** Where the runs are kept, apart from users' sessions. The default is `evals`. */
  readonly namespace?: string | undefined
  /** Takes every run again. Later starts then reuse the new runs, and never those from before. */
  readonly fresh?: boolean | undefined
  readonly onProgress?:
    | ((progress: { readonly done: number; readonly total: number }) => Effect.Effect<void>)
    | undefined
}

const OVER_BUDGET = "The eval's budget ran out."

/** Gives the function that takes one turn within the eval's budget, or finds it taken and adds its session to `reused`. */
const makeTaker = (reused: Set<string>, { money = Infinity, tokens = Infinity }: Definition["budget"] = {}) => {
  const used = { money: 0, tokens: 0 }
  const count = (before: Spent, after: Spent) => {
    used.tokens += after.tokens - before.tokens
    // An unknown cost is not zero, so it uses up a budget of money.
    used.money +=
      after.cost === null ? (after.tokens > before.tokens ? Number.MAX_VALUE : 0) : after.cost - (before.cost ?? 0)
  }
  return Effect.fnUntraced(function* (runtime: AgentRuntime["Service"], id: TapeId, content: Content, nth: number) {
    const before = yield* readTree(id)
    const end = turnsIn(before.get(id.session)!).find(({ start }) => start.key === `eval-${nth}`)?.end
    // A turn that met an outage is tried again. These two limits would start afresh, which would be a second chance.
    const failure = end?.error?.reason === "output" || end?.error?.reason === "repeats" ? end.error : undefined
    if (failure || end?.status === "done") reused.add(id.session)
    if (failure) return yield* Effect.fail(failure.message)
    if (end?.status !== "done" && (used.tokens >= tokens || (money < Infinity && used.money >= money)))
      return yield* Effect.fail(OVER_BUDGET)
    const { namespace, session } = id
    const exit = yield* Effect.exit(runtime.processInbound({ content, session }, { namespace, key: `eval-${nth}` }))
    count(spentIn(before), spentIn(yield* readTree(id)))
    const result = yield* exit
    return result.status === "done" ? result : yield* Effect.fail(`The turn stopped to wait: ${result.output}`)
  })
}

const unscored = (cause: Cause.Cause<unknown>, whose = ""): Graded => {
  const error = Cause.squash(cause)
  if (error === OVER_BUDGET) return { status: "skipped", reason: OVER_BUDGET }
  return { status: "error", reason: whose + clip(describe(error), 1_000) }
}

const gradedOf = (given: Score): Graded => {
  if (given === null) return { status: "inapplicable" }
  const { score, reason } = Predicate.isObject(given) ? given : { score: given, reason: undefined }
  if (Predicate.isBoolean(score) || (Predicate.isNumber(score) && score >= 0 && score <= 1))
    return { status: "scored", score: Number(score), reason: reason && clip(String(reason), 1_000) }
  return { status: "error", reason: `The scorer gave ${describe(score)}. Give true, false, 0 to 1, or null.` }
}

const runAll = Effect.fnUntraced(function* (definition: Definition, options: RunOptions) {
  const { namespace = "evals", fresh = false, onProgress } = options
  const { name, scorers, variants = { default: {} }, repeats = 1, concurrency = 4 } = definition
  yield* checkName("namespace", namespace)
  for (const [label, scorer] of scorers) {
    const problem = yield* problemWithLaw(scorer)
    if (problem !== undefined)
      return yield* new ConfigurationError({
        message: `The eval "${name}" cannot have the scorer "${label}". ${problem}`
      })
  }
  // The eval's type has the errors and the services of its cases.
  const given = definition.cases as ReadonlyArray<EvalCase> | Effect.Effect<ReadonlyArray<EvalCase>>
  const cases = Effect.isEffect(given) ? yield* given : given
  yield* checkCases(
    `The eval "${name}"`,
    Array.from(cases ?? [], (each, at) => [`case ${at + 1}`, each])
  )
  const tools: Tools = {
    real: definition.realTools ?? [],
    fakes: new Map(definition.fakes),
    recordings: new Map(),
    tallies: new Map()
  }
  const opened = yield* Effect.forEach(Object.entries(variants), (each) =>
    openVariant(definition, namespace, tools, each)
  )
  const reused = new Set<string>()
  const [take, scope] = [makeTaker(reused, definition.budget), yield* Effect.scope]
  const judges = new Map<Agent.Any, ReturnType<typeof openJudge>>()

  /** `asked` gains the session of each question. */
  const askingJudges = (session: string, asked: Set<string>) =>
    Effect.fnUntraced(function* (judge: Agent.Any, question: string) {
      if (!judges.has(judge)) judges.set(judge, yield* Effect.cached(openJudge(definition, judge, tools)))
      const { runtime, fingerprint } = yield* Scope.provide(judges.get(judge)!, scope)
      const id = { namespace, session: `${session}.judge-${digestOf([fingerprint, question])}` }
      asked.add(id.session)
      return (yield* take(runtime, id, question, 0)).output
    })

  const perform = Effect.fnUntraced(function* ({ agent, runtime, store }: OpenVariant, one: EvalCase, labels: Labels) {
    const [{ session }, inputs, asked] = [labels, inputsOf(one), new Set<string>()]
    const id = { namespace, session }
    tools.recordings.set(session, one.recorded ?? [])
    const ended = yield* Effect.exit(
      Effect.gen(function* () {
        const turns = yield* Effect.forEach(inputs, (input, nth) => take(runtime, id, input, nth))
        const answer = turns.at(-1)!.output
        return { turns, answer, value: agent.output ? yield* decoderOf(agent.output)(answer) : answer }
      })
    )
    yield* writeTallies(id, tools.tallies)
    const tapes = yield* readTree(id)
    if (tapes.get(session)!.length === 0 && Exit.isFailure(ended) && unscored(ended.cause).status === "skipped") return
    const [calls, spent] = [callsIn(tapes, session), spentIn(tapes)]
    const argumentsOf: Run["argumentsOf"] = (tool) => calls.flatMap((call) => decodedFor(tool, call))
    const ask = (judge: Agent.Any, question: string) =>
      Effect.provideService(askingJudges(session, asked)(judge, question), TapeStore, store)
    const grade = (scorer: Definition["scorers"][number][1]) => {
      if (Exit.isFailure(ended)) return Effect.succeed(unscored(ended.cause, "The run failed: "))
      const run = { ...id, ...labels, ...ended.value, inputs, expected: one.expected, calls, argumentsOf, spent, tapes }
      // The value came from the agent's Schema, and `expected` from the cases.
      const scoring = answer<Score>(() => scorer(run as Run as Run<never, never>))
      return Effect.matchCause(Effect.provideService(scoring, AskJudge, ask), {
        onSuccess: gradedOf,
        onFailure: unscored
      })
    }
    const scores = yield* Effect.all(Object.fromEntries(scorers.map(([label, scorer]) => [label, grade(scorer)])))
    const judged = yield* Effect.forEach(asked, (each) => Effect.map(readTree({ namespace, session: each }), spentIn))
    yield* writeResult(namespace, name, {
      ...labels,
      scores,
      spent,
      judging: judged.reduce(addSpent, nothingSpent),
      unrecorded: Arr.countBy(calls, ({ content }) => content === UNRECORDED),
      denied: Arr.countBy(calls, ({ status }) => status === "denied")
    })
  })

  const inStoreOf = ({ store }: OpenVariant) => Effect.provideService(TapeStore, store)
  const round = ((yield* inStoreOf(opened[0]!)(readPlan(namespace, name)))?.round ?? 0) + Number(fresh)
  // A case's variants are next to each other, so that an eval which stops early still has pairs to compare.
  const planned = Arr.cartesian(Arr.range(1, repeats), cases).flatMap(([repeat, one]) =>
    opened.map((variant) => {
      const words = [name, variant.name, one.id]
      const digest = digestOf([words, round, variant.fingerprint, inputsOf(one), one.recorded ?? []])
      const session = [...words.map((word) => word.replace(/[^\w-]+/g, "_").slice(0, 40)), repeat, digest].join(".")
      return { variant, one, labels: { variant: variant.name, case: one.id, repeat, session } }
    })
  )
  const plan = { round, scorers: scorers.map(([label]) => label), runs: planned.map(({ labels }) => labels) }
  yield* inStoreOf(opened[0]!)(writePlan(namespace, name, plan))
  let done = 0
  const progress = Effect.suspend(() => onProgress?.({ done: ++done, total: planned.length }) ?? Effect.void)
  yield* Effect.forEach(
    planned,
    ({ variant, one, labels }) => Effect.andThen(inStoreOf(variant)(perform(variant, one, labels)), progress),
    { concurrency, discard: true }
  )
  const report = reportOf(name, namespace, yield* inStoreOf(opened[0]!)(resultsOf(namespace, plan)))
  return { ...report, reused: Arr.countBy(plan.runs, ({ session }) => reused.has(session)) }
}, Effect.scoped)

/**
 * Runs an eval, and returns its `Report`. Runs that the `TapeStore` already holds are reused, and all the runs are
 * scored.
 */
export const run = <E, R>(
  { "~definition": definition }: Eval<unknown, unknown, E, R>,
  options: RunOptions = {}
): Effect.Effect<Report, E | PluginError | ConfigurationError | InvalidInput | StoreError, R | TapeStore> =>
  Effect.gen(function* () {
    const problem = problemWith(definition)
    if (problem !== undefined)
      return yield* new ConfigurationError({ message: `The eval "${definition.name}" ${problem}` })
    const { approvals = false, layers } = definition
    let services: Context.Context<never> = Context.make(
      Approver,
      Predicate.isFunction(approvals) ? approvals : () => approvals
    )
    // The eval's type has the errors and the services of its Layers.
    for (const layer of layers as ReadonlyArray<Layer.Layer<never, E, R>>)
      services = Context.merge(services, yield* Effect.provideContext(Layer.build(layer), services))
    return yield* Effect.provideContext(runAll(definition, options), services)
  }).pipe(Effect.scoped)
