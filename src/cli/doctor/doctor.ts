/** What `capstan doctor` does. Each check runs the code that a turn would, so the two agree. */
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import * as SemVer from "effect/SemVer"
import * as SemVerRange from "effect/SemVerRange"
import { counted } from "../../builtin/wording.ts"
import { ASSUMED_CONTEXT } from "../../agent/budget/Budget.ts"
import { engines, version } from "../../core/version.ts"
import { BUILT_IN, merge, type PluginSet } from "../../plugin/PluginSet.ts"
import { Environment } from "../../stage/Environment.ts"
import { Model, type ModelFacts } from "../../stage/Model.ts"
import { AGENTS } from "../agent/children.ts"
import { findDefinitions } from "../agent/definitions.ts"
import { buildEnvironment, isSandboxed } from "../config/environment.ts"
import { buildModel, chooseModel } from "../model/build.ts"
import { aboutKey, partsOf } from "../model/key.ts"
import { probe } from "../model/probe.ts"
import { load, loadAgent } from "../plugins/load.ts"
import { table } from "../render/table.ts"
import { jsonLine } from "../render/text.ts"
import { type Flags, resolveSettings, type Settings } from "../config/settings.ts"
import { divertConsole, print } from "../terminal.ts"
import { checkChannels } from "./channels.ts"
import { checkChildren, checkInstructions, checkSkills, judgeSkipped } from "./context.ts"
import { checkServers } from "./mcp.ts"
import { checkPlugins, checkTrust, startPlugins } from "./plugins.ts"
import { type Check, CHECKS, type Finding, Report } from "./Report.ts"
import { checkFiles, checkSettings } from "./settings.ts"
import { checkStore } from "./store.ts"

/** A failure, and not bad usage, so the exit status is 1. */
export class Unwell extends Data.TaggedError("Unwell")<{ readonly message: string }> {}

const checkNode = (report: Report) => {
  const { node } = process.versions
  const said = `Capstan ${version}, on Node ${node}.`
  const wanted = Result.getOrThrow(SemVerRange.parse(engines.node))
  if (SemVerRange.matches(wanted, SemVer.parseUnsafe(node.replace(/-.*/, "")))) report.add("ok", said)
  else report.add("problem", `${said} Install Node ${engines.node}.`)
}

const checkModel = Effect.fnUntraced(function* (report: Report, settings: Settings, set: PluginSet, connect: boolean) {
  const model = yield* chooseModel(settings)
  const provider = partsOf(model).provider.toLowerCase()
  // A plugin's provider may do anything as it starts.
  if (!set.on("provider").some(({ name }) => name.toLowerCase() === provider)) {
    const { id, facts = Effect.succeed<ModelFacts>({}) } = Context.get(yield* buildModel(settings, set), Model)
    const { contextTokens: window, hasPrice } = yield* facts
    const contextTokens = settings.contextTokens ?? window
    const size = contextTokens
      ? `holds ${contextTokens} tokens`
      : `is of unknown size, so ${ASSUMED_CONTEXT} tokens are assumed`
    report.add(
      "ok",
      `Its context ${size}. Its price is ${id in settings.prices ? "set in config.toml" : hasPrice ? "the list price" : "unknown"}.`
    )
  }
  const key = yield* aboutKey(model)
  if (key !== undefined) report.add("ok", key)
  if (connect) for (const said of yield* probe(settings, set)) report.add("ok", said)
  else report.add("ok", `${model} is configured. To send it a request, add --connect.`)
})

const checkSandbox = Effect.fnUntraced(function* (
  report: Report,
  settings: Settings,
  set: PluginSet,
  connect: boolean
) {
  const wanted = settings.sandbox?.trim().toLowerCase()
  const theirs = set.on("sandbox_provider").find(({ name }) => name.toLowerCase() === wanted)
  if (!connect && theirs !== undefined && set.originOf(theirs.plugin) !== BUILT_IN) {
    report.add("skipped", `"${theirs.name}" is a plugin's. To start it, add --connect.`)
    return undefined
  }
  const services = yield* buildEnvironment(settings, set)
  const said = isSandboxed(settings) ? `Tools run in "${wanted}", which starts.` : "None is in use."
  report.add("ok", said)
  return Context.getOrUndefined(services, Environment)
})

const examine = Effect.fnUntraced(function* (on: (check: Check) => Report, settings: Settings, connect: boolean) {
  checkFiles(on("config"), settings)
  checkSettings(on("settings"), settings)
  yield* on("trust").attempt(checkTrust(on("trust"), settings))

  // Loading the plugins meets these faults again, and a fault is told under the first check that meets it.
  if (!settings.plugins.withoutBuiltins.includes(AGENTS))
    yield* on("agents").attempt(findDefinitions(settings), judgeSkipped)
  const plugins = on("plugins")
  const loadWith = (given: Settings) => loadAgent(given, load(given, connect ? "create" : "existing"), connect)
  const whole = yield* plugins.attempt(loadWith(settings), judgeSkipped)
  if (whole !== undefined) yield* plugins.attempt(checkPlugins(plugins, whole))
  else plugins.add("skipped", "The checks of everything else go on with the built-ins alone.")
  const bare = { ...settings.plugins, paths: [], activate: [], enabled: [], disabled: [], withoutBuiltins: [] }
  const loaded = whole ?? (yield* plugins.attempt(loadWith({ ...settings, plugins: bare })))
  const set = loaded?.set ?? (yield* merge([]))

  yield* on("model").attempt(checkModel(on("model"), settings, set, connect))
  yield* on("store").attempt(checkStore(on("store"), settings, set, connect))
  const sandbox = yield* on("sandbox").attempt(checkSandbox(on("sandbox"), settings, set, connect))
  if (loaded === undefined) return
  yield* on("instructions").attempt(checkInstructions(on("instructions"), settings, loaded))
  yield* on("skills").attempt(checkSkills(on("skills"), settings, loaded), judgeSkipped)
  checkChildren(on("agents"), loaded)
  // A server is never started outside the sandbox that it was meant for.
  const place = sandbox ? Layer.succeed(Environment, sandbox) : Environment.layerLocal(settings)
  const servers = Effect.provide(checkServers(on("mcp"), loaded, connect && sandbox !== undefined), place)
  yield* on("mcp").attempt(servers, () => "problem")
  yield* on("channels").attempt(checkChannels(on("channels"), settings, set))
  if (whole === undefined) return
  if (connect) yield* plugins.attempt(startPlugins(plugins, settings, whole))
  else plugins.add("skipped", "None was started. To start them, add --connect.")
}, Effect.scoped)

const render = (findings: ReadonlyArray<Finding>) =>
  CHECKS.map((check) => {
    const rows = findings
      .filter((each) => each.check === check)
      .map(({ message, setting, status }) =>
        setting ? [setting.name, setting.value, setting.from] : [status === "problem" ? "PROBLEM" : status, message]
      )
    return rows.length === 0 ? "" : `${check}\n${table(rows)}`
  }).join("")

export const doctor = Effect.fnUntraced(function* (flags: Flags, connect: boolean) {
  yield* divertConsole
  const findings: Array<Finding> = []
  const on = (check: Check) => new Report(check, findings)
  checkNode(on("node"))
  const config = on("config")
  const settings = yield* config.attempt(resolveSettings(flags, (reading) => config.attempt(reading)))
  if (settings !== undefined) yield* examine(on, settings, connect)

  const inOrder = CHECKS.flatMap((check) => findings.filter((each) => each.check === check))
  yield* print((settings?.json ?? flags.json) ? inOrder.map(jsonLine).join("") : render(findings))
  const problems = findings.filter(({ status }) => status === "problem").length
  if (problems > 0) return yield* new Unwell({ message: `Found ${counted(problems, "problem")}.` })
})
