/** What `capstan eval` does. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import type { PlatformError } from "effect/PlatformError"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { dirname, isAbsolute } from "node:path"
import { Approver } from "../agent/tools/approval.ts"
import { counted } from "../builtin/wording.ts"
import { idOf } from "../plugin/Contribution.ts"
import { importModule } from "../plugin/load/modules.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { refuse } from "../tape/operations/sessions.ts"
import { TapeStore } from "../tape/TapeStore.ts"
import { UsersNamespace } from "../testing/eval/cases.ts"
import type { Definition, Eval } from "../testing/eval/definition.ts"
import { digestOf } from "../testing/eval/fingerprint.ts"
import { EvalResult } from "../tape/evalResults.ts"
import { compare, type Comparison, type Report } from "../testing/eval/report.ts"
import { run } from "../testing/eval/run.ts"
import { commandWith } from "./commandLine.ts"
import { buildEnvironment } from "./config/environment.ts"
import { buildModel, chooseModel } from "./model/build.ts"
import { load, loadAgent } from "./plugins/load.ts"
import { renderEval } from "./render/eval.ts"
import { makeProgress, withProgress } from "./render/progress.ts"
import { jsonLine } from "./render/text.ts"
import { refuseEmpty } from "./config/setting.ts"
import { type Flags, resolveSettings, type Settings } from "./config/settings.ts"
import { chooseStore } from "./config/store.ts"
import { inStore } from "./tape/inStore.ts"
import { aside, divertConsole, print } from "./terminal.ts"

export class EvalFailed extends Data.TaggedError("EvalFailed")<{ readonly message: string }> {}

interface Options {
  readonly file: string
  readonly output: string | undefined
  readonly baseline: string | undefined
  readonly fresh: boolean | undefined
}

const loadEval = Effect.fnUntraced(function* (file: string) {
  const path = yield* Effect.mapError((yield* FileSystem).realPath(file), () => refuse(`There is no file ${file}.`))
  if (!/\.[cm]?[jt]s$/.test(path))
    return yield* refuse(`${file} is not a JavaScript or TypeScript module. Give the file that exports Eval.make(...).`)
  const { default: exported } = yield* Effect.mapError(importModule(path), refuse)
  // Only `Eval.make` gives that member. A service that the file does not provide is an error where it is used.
  if (Predicate.hasProperty(exported, "~definition")) return exported as Eval
  return yield* refuse(`${file} exports no eval. Write: export default Eval.make(...).scorer(...)`)
})

const Baseline = Schema.fromJsonString(Schema.Struct({ name: Schema.String, runs: Schema.NonEmptyArray(EvalResult) }))

const readBaseline = Effect.fnUntraced(function* (file: string, name: string) {
  const text = yield* Effect.mapError((yield* FileSystem).readFileString(file), ({ reason }) =>
    refuse(`The baseline ${file} cannot be read (${reason._tag}). Make one with --output.`)
  )
  const baseline = yield* Effect.mapError(Schema.decodeUnknownEffect(Baseline)(text.trim()), () =>
    refuse(`The baseline ${file} is not an eval's report. Make one with --output.`)
  )
  if (baseline.name === name) return baseline
  return yield* refuse(`The baseline ${file} is of the eval "${baseline.name}", and this is "${name}".`)
})

/** The command's agent, for an eval that has none. The store is open already, and the eval answers approvals itself. */
const withOwnAgent = Effect.fnUntraced(function* (definition: Definition, settings: Settings, loaded: PluginSet) {
  const { agent, set } = yield* loadAgent(settings, Effect.succeed(loaded), true)
  const fs = yield* FileSystem
  const sources = yield* Effect.forEach(set.names.map(set.originOf).filter(isAbsolute), (path) =>
    Effect.orElseSucceed(fs.readFileString(path), () => "")
  )
  const provided = set.on(surfaces.service).filter(({ name }) => name === TapeStore.key || name === Approver.key)
  const own = [definition.plugins ?? []].flat()
  return {
    ...definition,
    agent: {
      ...agent,
      plugins: [...agent.plugins!, ...own.flatMap((each) => ("names" in each ? each.names : each.name))]
    },
    plugins: [set, ...own],
    disabled: [...(definition.disabled ?? []), ...[...provided, ...set.on(surfaces.aroundStore)].map(idOf)],
    variants: Record.map(definition.variants ?? { default: {} }, (variant) => ({
      ...variant,
      version: digestOf([variant.version, sources])
    }))
  } satisfies Definition
})

/** A file that brings its own models needs none from the settings. */
const modelFor = ({ agent, variants = { default: {} }, layers }: Definition, settings: Settings, set: PluginSet) =>
  Effect.matchEffect(chooseModel(settings), {
    onSuccess: () => buildModel(settings, set),
    onFailure: (error) =>
      agent?.model || layers.length > 0 || Object.values(variants).every(({ model }) => model)
        ? Effect.succeed(Context.empty())
        : Effect.fail(error)
  })

const failuresIn = ({ runs }: Report, againstBaseline: ReadonlyArray<Comparison> = []) => {
  const count = (status: string, what: string) => {
    const { length } = runs.filter(({ scores }) => Object.values(scores).some((each) => each.status === status))
    return length === 0 ? [] : [`${counted(length, "run")} ${what}.`]
  }
  const regressions = againstBaseline.flatMap(({ variant, scorer, verdict }) => {
    if (verdict === "worse") return `"${variant}" is worse than the baseline at "${scorer}".`
    return verdict === "unknown" ? `"${variant}" has no score from "${scorer}" for any case of the baseline.` : []
  })
  return [
    ...count("error", "had an error"),
    ...count("skipped", "went unscored when the budget ran out"),
    ...regressions
  ]
}

export const evaluate = Effect.fnUntraced(function* ({ file, output, baseline: saved, fresh }: Options, flags: Flags) {
  yield* divertConsole
  yield* Effect.andThen(refuseEmpty("output", output), refuseEmpty("baseline", saved))
  const [settings, fs] = [yield* resolveSettings(flags), yield* FileSystem]
  const given = yield* loadEval(file)
  const { agent, name, prices } = given["~definition"]
  const idle = (["permission", "contextTokens"] as const).find((flag) => agent && flags[flag] !== undefined)
  if (idle !== undefined)
    return yield* refuse(`--${idle.replace("T", "-t")} is for the command's agent, and ${file} has its own.`)
  const baseline = saved === undefined ? undefined : yield* readBaseline(saved, name)
  const unwritable = ({ reason }: PlatformError) =>
    refuse(`The report cannot be written to ${output} (${reason._tag}).`)
  if (output !== undefined) yield* Effect.mapError(fs.access(dirname(output), { writable: true }), unwritable)

  const set = yield* load(settings)
  if (agent && flags.plugin?.length)
    yield* Effect.logWarning(
      `${file} has its own agent, so --plugin can give it only a store, a provider or a sandbox.`
    )
  const own = agent ? given["~definition"] : yield* withOwnAgent(given["~definition"], settings, set)
  const definition = { ...own, prices: { ...settings.prices, ...prices } }
  const services = Context.merge(yield* modelFor(definition, settings, set), yield* buildEnvironment(settings, set))
  // `--continue`, a gateway and a preflight look only at the workspace's own namespace.
  const namespace = `evals:${settings.workspace}`
  const running = withProgress(makeProgress("Scored", process.stderr.isTTY, "runs"), (onProgress) =>
    run({ ...given, "~definition": definition }, { namespace, fresh, onProgress })
  ).pipe(Effect.provideContext(services), Effect.provideService(UsersNamespace, settings.workspace))
  // Each variant's runtime builds the plugins' other services for itself.
  const outside = yield* Effect.context()
  const withStore = TapeStore.use((store) => Effect.setContext(running, Context.add(outside, TapeStore, store)))
  const report = yield* inStore(settings, set, "create", withStore)

  const againstBaseline = baseline && compare(report, baseline)
  const json = jsonLine({ ...report, againstBaseline })
  yield* print(settings.json ? json : renderEval(report, againstBaseline))
  if (output !== undefined) yield* Effect.mapError(fs.writeFileString(output, json), unwritable)
  const carried = settings.carried.filter(([flag]) => ["workspace", "store", "plugin"].includes(flag))
  if ((yield* chooseStore(settings, "create", set)).isDurable)
    yield* aside(
      `To open the runs: ${commandWith(["inspect", "--read-only"], [["namespace", namespace], ...carried])}\n`
    )
  const failures = failuresIn(report, againstBaseline)
  if (failures.length > 0) return yield* new EvalFailed({ message: failures.join(" ") })
}, Effect.scoped)
