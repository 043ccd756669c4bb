/** Holds a subject to its laws: on one scenario, on a crash at each of its writes, or on many generated ones. */
import * as Arbitrary from "effect/Arbitrary"
import * as Config from "effect/Config"
import * as Console from "effect/Console"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Result from "effect/Result"
import type { Envelope } from "../core/Envelope.ts"
import { makeExplorer } from "./explore/explore.ts"
import * as Generate from "./Generate.ts"
import * as Laws from "./Laws.ts"
import { type CheckReport, Report } from "./Report.ts"
import type { Run } from "./Run.ts"
import type { Fault, Scenario } from "./Scenario.ts"
import { shrink } from "./explore/shrink.ts"
import { simulation, type Subject } from "./simulation/simulation.ts"
import { testing } from "./subjectTypes.ts"
import { transcript } from "./transcript.ts"

/**
 * The error of a simulation or a check in which a law did not hold. Give `run.scenario` to `Test.simulate` to keep the
 * case as a test.
 */
export class LawBroken extends Data.TaggedError("LawBroken")<{ readonly message: string; readonly law: string }> {
  readonly #run: Run
  constructor(law: string, message: string, run: Run) {
    super({ law, message })
    this.#run = run
  }
  /** The run that broke the law. It is a getter, so that a test runner does not print it all. */
  get run(): Run {
    return this.#run
  }
}

/** Runs a scenario and checks the laws. It also gives the `sometimes` cases that the run reached. */
const judge = Effect.fnUntraced(function* (subject: Subject, scenario: Scenario, grace?: number) {
  // A subject that cannot even start is a defect of the test.
  const { run, outside } = yield* Effect.orDie(simulation(subject, scenario, grace))
  const cases: Array<string> = []
  for (const { name, check, reached } of subject.laws ?? Laws.all) {
    const why = yield* Effect.provideContext(check(run), outside)
    if (why !== undefined)
      return yield* new LawBroken(name, `The law "${name}" is broken. ${why}\n\n${transcript(run)}`, run)
    if (reached !== undefined && (yield* Effect.provideContext(reached(run), outside))) cases.push(name)
  }
  return { run, cases }
}, Effect.scoped)

/** Fails if a `Test.sometimes` is not among the cases that were reached. */
const requireCases = ({ laws = [] }: Subject, cases: ReadonlyArray<string>, run: Run, advice: string) => {
  const { name } = laws.find(({ name, reached }) => reached !== undefined && !cases.includes(name)) ?? {}
  return name === undefined
    ? Effect.void
    : Effect.fail(new LawBroken(name, `No run reached the case "${name}". ${advice}`, run))
}

/**
 * Runs one scenario against your agents and plugins, and returns the `Run`. Fails with `LawBroken` if a law does not
 * hold.
 *
 * @example
 * const run = yield* Test.simulate(
 *   { agents: [support] },
 *   { turns: [{ envelope: "Refund order 7", replies: [Test.call(Refund, { id: 7, amount: 20 })] }] }
 * )
 */
export const simulate = testing((subject, scenario: Scenario) => Effect.map(judge(subject, scenario), ({ run }) => run))

/**
 * Runs a scenario, and then twice more for each write that it makes, with a crash just before and just after that
 * write. Returns the runs that crashed. Fails with `LawBroken` if a law does not hold.
 */
export const crashEverywhere = testing(
  Effect.fnUntraced(function* (subject, scenario: Scenario) {
    const countsWrites = scenario.faults?.some(({ kind }) => kind === "store" || kind === "crash")
    const current: Scenario = countsWrites ? scenario : { ...scenario, version: 2 }
    const whole = yield* judge(subject, current)
    const crashes = Array.from({ length: 2 * whole.run.writes }, (_, index): Fault => ({
      kind: "crash",
      at: Math.floor(index / 2),
      when: index % 2 === 0 ? "before" : "after"
    }))
    const crashed = yield* Effect.forEach(crashes, (crash) =>
      judge(subject, { ...current, faults: [crash, ...(scenario.faults ?? [])] })
    )
    yield* requireCases(
      subject,
      [whole, ...crashed].flatMap(({ cases }) => cases),
      whole.run,
      "Give a scenario that can."
    )
    return crashed.map(({ run }) => run)
  })
)

/** The options of `Test.check`: how scenarios are generated, and how many. */
export interface CheckOptions extends Generate.Options {
  /** How many scenarios to run. The default is 250, and `CAPSTAN_TEST_RUNS` raises it. */
  readonly runs?: number | undefined
  /** The seed from which the scenarios are generated. The default is `CAPSTAN_TEST_SEED`, else 1. */
  readonly seed?: number | string | undefined
  /** With `false`, turns are taken one at a time, and nothing arrives in the middle of one. */
  readonly concurrent?: boolean | undefined
  /**
   * How generated crashes strike. By default the running handlers finish first. With `"immediate"`, they are killed
   * half-way.
   */
  readonly crashes?: "gentle" | "immediate" | undefined
  /**
   * Whether runs have later messages, schedules, events and a rest. By default they do once the subject has waited or
   * set a timer, and if it may start a child in the background.
   */
  readonly timers?: boolean | undefined
  /** An `Arbitrary` of the faults to inject, or `false` for none. By default each run has a mix of its own. */
  readonly faults?: Arbitrary.Arbitrary<ReadonlyArray<Fault>> | false | undefined
}

const settings = Config.all({
  least: Config.withDefault(Config.Int("CAPSTAN_TEST_RUNS"), 0),
  seed: Config.withDefault(Config.String("CAPSTAN_TEST_SEED"), "1")
})

/** While shrinking, how many real milliseconds a stuck turn is given. The first failure has had the full time. */
const SHORT_GRACE = 10

const shrunk = Effect.fnUntraced(function* (subject: Subject, broken: LawBroken, envelopes: ReadonlyArray<Envelope>) {
  const failureOf = (scenario: Scenario, grace?: number) =>
    Effect.match(judge(subject, scenario, grace), {
      onSuccess: () => undefined,
      onFailure: (failure) => (failure.law === broken.law ? failure : undefined)
    })
  const least = yield* shrink(broken, envelopes, (scenario) => failureOf(scenario, SHORT_GRACE))
  return (yield* failureOf(least.run.scenario)) ?? broken
})

/**
 * Property-tests your agents and plugins, in many generated runs with a hostile model, other sessions and faults. If a
 * law does not hold, it shrinks the run and fails with `LawBroken`. Otherwise it returns a report of what the runs
 * reached, and warns of each tool that never ran.
 *
 * @example
 * const approved = Test.law("large refunds are approved", (run) =>
 *   run.callsTo(Refund).every((call) => call.approved || call.arguments.amount <= 100)
 * )
 * const report = yield* Test.check({ agents: [support], laws: [...Laws.all, approved] })
 */
export const check = testing(
  Effect.fnUntraced(function* (subject, options: CheckOptions = {}) {
    const given = yield* Effect.orDie(settings)
    const [runs, seed] = [Math.max(options.runs ?? 250, given.least), String(options.seed ?? given.seed)]
    const { about, run: empty } = yield* Effect.scoped(Effect.orDie(simulation(subject, { turns: [] })))
    const { tools = about.tools, children = about.children, concurrent = true, faults } = options
    const explorer = yield* makeExplorer({ ...about, ...options, tools, children, concurrent, faults, runs, seed })
    const report = new Report(
      [tools, ...Object.values(children)].flat().map(({ name }) => name),
      about.guards
    )
    for (const { name, reached } of subject.laws ?? []) if (reached !== undefined) report.sometimes[name] = 0

    let last = empty
    while (report.runs < runs) {
      const result = yield* Effect.result(judge(subject, explorer.next(report.runs)))
      if (Result.isFailure(result)) {
        const { law, message, run } = yield* shrunk(subject, result.failure, explorer.simplest)
        const again = `Found in ${report.runs + 1} run${report.runs > 0 ? "s" : ""}, and shrunk. To see it again: { seed: ${JSON.stringify(seed)}, runs: ${runs} }`
        return yield* new LawBroken(law, `${message}\n\n${again}`, run)
      }
      last = result.success.run
      report.add(last)
      explorer.learn(last)
      yield* explorer.learnWaits(last)
      if (options.tools === undefined) for (const name of yield* explorer.learnTools(last)) report.addTool(name)
      for (const name of result.success.cases) report.sometimes[name]!++
    }

    const cases = Object.keys(report.sometimes).filter((name) => report.sometimes[name]! > 0)
    yield* requireCases(subject, cases, last, `Give hints, or more runs.\n\n${report.toString()}`)
    // A test's own console would keep the warnings from its author.
    yield* Effect.provideService(
      Effect.forEach(report.warnings, (warning) => Effect.logWarning(warning)),
      Console.Console,
      globalThis.console
    )
    return identity<CheckReport>(report)
  })
)
