/** Holds a subject to its laws: on one scenario, on a crash at each of its writes, or on many generated ones. */
import * as Arbitrary from "effect/Arbitrary"
import * as Config from "effect/Config"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Generate from "./Generate.ts"
import * as Laws from "./Laws.ts"
import type { Run } from "./Run.ts"
import type { Fault, Scenario } from "./Scenario.ts"
import { simulation, type Subject } from "./simulation.ts"
import { testing } from "./subjectTypes.ts"
import { transcript } from "./transcript.ts"

/** A law did not hold. `run.scenario` can be given to `simulate`, to keep it as a test. */
export class LawBroken extends Data.TaggedError("LawBroken")<{ readonly message: string; readonly law: string }> {
  readonly #run: Run
  constructor(law: string, message: string, run: Run) {
    super({ law, message })
    this.#run = run
  }
  /** A getter, so that a test runner does not print it all. */
  get run(): Run {
    return this.#run
  }
}

// A subject that cannot even start is a defect of the test.
const judged = Effect.fnUntraced(function* (subject: Subject, scenario: Scenario) {
  const { run, outside } = yield* Effect.orDie(simulation(subject, scenario))
  for (const { name, check } of subject.laws ?? Laws.all) {
    const why = yield* Effect.provideContext(check(run), outside)
    if (why !== undefined)
      return yield* new LawBroken(name, `The law "${name}" is broken. ${why}\n\n${transcript(run)}`, run)
  }
  return run
}, Effect.scoped)

/** Runs one scenario, checks the laws, and gives what happened. */
export const simulate = testing(judged)

/** Runs a scenario twice more for each write that it makes, dying just before and just after it. It gives those runs. */
export const crashEverywhere = testing(
  Effect.fnUntraced(function* (subject, scenario: Scenario) {
    const countsWrites = scenario.faults?.some(({ kind }) => kind === "store" || kind === "crash")
    const current: Scenario = countsWrites ? scenario : { ...scenario, version: 2 }
    const { writes } = yield* judged(subject, current)
    const crashes = Array.from({ length: 2 * writes }, (_, index): Fault => ({
      kind: "crash",
      at: Math.floor(index / 2),
      when: index % 2 === 0 ? "before" : "after"
    }))
    return yield* Effect.forEach(crashes, (crash) =>
      judged(subject, { ...current, faults: [crash, ...(scenario.faults ?? [])] })
    )
  })
)

/** How scenarios are generated, and how many. */
export interface CheckOptions extends Generate.Options {
  /** The default is 200. `CAPSTAN_TEST_RUNS` raises it. */
  readonly runs?: number | undefined
  /** The default is `CAPSTAN_TEST_SEED`, else 1. */
  readonly seed?: number | string | undefined
  /** `false` for none. The default is `Generate.faults`. */
  readonly faults?: Arbitrary.Arbitrary<ReadonlyArray<Fault>> | false | undefined
}

const settings = Config.all({
  least: Config.withDefault(Config.Int("CAPSTAN_TEST_RUNS"), 0),
  seed: Config.withDefault(Config.String("CAPSTAN_TEST_SEED"), "1")
})

/** Sets a hostile model and a plan of faults on the subject, many times. A failure is shrunk to the smallest. */
export const check = testing(
  Effect.fnUntraced(function* (subject, options: CheckOptions = {}) {
    const given = yield* Effect.orDie(settings)
    const [runs, seed] = [Math.max(options.runs ?? 200, given.least), String(options.seed ?? given.seed)]
    const { callable } = yield* Effect.scoped(Effect.orDie(simulation(subject, { turns: [] })))
    const [tools, children] = [options.tools ?? callable.tools, options.children ?? callable.children]
    const faults = options.faults === false ? Arbitrary.Constant([]) : options.faults
    const scenarios = Generate.scenario({ ...options, tools, children, faults })
    const holds = (scenario: Scenario) => Effect.as(judged(subject, scenario), true)
    const result = yield* Arbitrary.checkEffect(scenarios, holds, { runs, seed, maxShrinks: 5_000 })
    if (result._tag === "Passed") return
    if (result._tag !== "Falsified" || result.failure._tag !== "PropertyError") {
      return yield* Effect.die(new Error(Arbitrary.formatCheckFailure(result)))
    }
    const { law, message, run } = result.failure.error
    const again = `Found in ${result.runs} runs, and shrunk. To see it again: { seed: ${JSON.stringify(seed)}, runs: ${runs} }`
    return yield* new LawBroken(law, `${message}\n\n${again}`, run)
  })
)
