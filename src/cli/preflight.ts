/** What `capstan preflight` does. */
import * as Clock from "effect/Clock"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as References from "effect/References"
import { InvalidInput } from "../core/Errors.ts"
import { timeOf } from "../core/text/time.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import type { Entry } from "../tape/Entry.ts"
import { storeWith } from "../tape/operations/sessions.ts"
import { BuildsIndexes } from "../tape/store/storeRules.ts"
import { KINDS } from "../testing/preflight/findings.ts"
import { type PreflightReport, preflightOf } from "../testing/preflight/preflight.ts"
import { buildEnvironment } from "./config/environment.ts"
import { buildModel, chooseModel } from "./model/build.ts"
import { CHANNELS } from "./opening.ts"
import { recordedServices } from "./permissions/host.ts"
import { makeRules } from "./permissions/Rules.ts"
import { load, loadAgent } from "./plugins/load.ts"
import { renderPreflight } from "./render/preflight.ts"
import { makeProgress, withProgress } from "./render/progress.ts"
import { jsonLine } from "./render/text.ts"
import { refuseEmpty } from "./config/setting.ts"
import { type Flags, resolveSettings, type Settings } from "./config/settings.ts"
import { NoStore } from "./config/store.ts"
import { inStore } from "./tape/inStore.ts"
import { aside, divertConsole, print } from "./terminal.ts"

export class Differs extends Data.TaggedError("Differs")<{ readonly message: string }> {}

type Which = Readonly<Record<"since" | "until" | "agent" | "sample" | "failOn", string | undefined>>

const refuse = (message: string) => new InvalidInput({ message })

const MINUTES: Readonly<Record<string, number>> = { m: 1, h: 60, d: 24 * 60, w: 7 * 24 * 60 }

/** A date alone is the start of that day in UTC. */
const momentOf = Effect.fnUntraced(function* (flag: string, given: string | undefined) {
  if (given === undefined) return undefined
  const [, count, unit] = /^(\d+) ?(m|h|d|w)(?:in|inute|our|ay|eek)?s?$/.exec(given.trim().toLowerCase()) ?? []
  if (unit !== undefined) return (yield* Clock.currentTimeMillis) - Number(count) * MINUTES[unit]! * 60_000
  return yield* Effect.mapError(timeOf(given.trim().replace(/^\d{4}-\d\d-\d\d$/, "$&T00:00Z")), () =>
    refuse(`--${flag} "${given}" is not a time. Write 2030-01-31T09:00:00Z, 2030-01-31, or an age such as 7d or 12h.`)
  )
})

const kindsOf = (given: string | undefined): Effect.Effect<ReadonlyArray<string>, InvalidInput> => {
  const known: ReadonlyArray<string> = [...KINDS, "unjudged", "all", "none"]
  const names = (given ?? "all").split(",").map((name) => name.trim().toLowerCase())
  const unknown = names.find((name) => !known.includes(name))
  return unknown === undefined
    ? Effect.succeed(names.flatMap((name) => (name === "all" ? KINDS : name)))
    : Effect.fail(refuse(`--fail-on has no kind "${unknown}". Name any of these, with commas: ${known.join(", ")}.`))
}

/** Only the model's name and size are wanted, so a preflight needs no key, and works with no model too. */
const modelOf = (settings: Settings, set: PluginSet) =>
  Effect.matchEffect(chooseModel(settings), {
    onFailure: () => Effect.succeed(Context.empty()),
    onSuccess: (model) =>
      Effect.updateService(
        buildModel({ ...settings, model, fallbacks: [], headers: {} }, set),
        ConfigProvider.ConfigProvider,
        ConfigProvider.orElse(ConfigProvider.fromUnknown({ CAPSTAN_API_KEY: "never-sent" }))
      )
  })

const optionsOf = (settings: Settings) =>
  Effect.map(loadAgent(settings, load(settings, "existing"), true), ({ agent, set }) => ({
    agents: [agent],
    plugins: set,
    prices: settings.prices
  }))

const nothing: PreflightReport = { sessions: 0, turns: 0, findings: [], unjudged: [], cachedTokens: 0 }

export const preflight = Effect.fnUntraced(function* (given: Which, flags: Flags) {
  yield* divertConsole
  yield* refuseEmpty("agent", given.agent)
  if (given.sample !== undefined && !/^0*[1-9]\d*$/.test(given.sample.trim()))
    return yield* refuse("--sample must be a whole number of sessions, 1 or more.")
  const [since, until] = [yield* momentOf("since", given.since), yield* momentOf("until", given.until)]
  const failing = yield* kindsOf(given.failOn)
  const settings = yield* resolveSettings(flags)
  // A gateway leaves out the person's own instructions, skills and agents, so its turns are checked without them.
  const personal = yield* optionsOf(settings)
  // Whatever is worth a warning has just had one.
  const shared = yield* Effect.provideService(
    optionsOf({ ...settings, isShared: true }),
    References.MinimumLogLevel,
    "None"
  )
  const set = personal.plugins
  let entries: ReadonlyArray<Entry> = []
  const services = Context.mergeAll(
    yield* modelOf(settings, set),
    yield* buildEnvironment(settings, set),
    recordedServices(settings, () => entries, yield* makeRules(settings, true))
  )

  // The session that a variable or the config names for `run` is no filter.
  const [namespace, { session }] = [settings.workspace, flags]
  const sample = given.sample === undefined ? undefined : Number(given.sample)
  const checking = withProgress(makeProgress("Checked", process.stderr.isTTY, "sessions"), (onProgress) =>
    preflightOf(
      {
        of: (channel) => (CHANNELS.includes(channel) ? [personal, shared] : [shared, personal]),
        onSession: (read) => (entries = read)
      },
      { namespace, session, since, until, agent: given.agent, sample, onProgress }
    )
  )
  const found = session === undefined ? Effect.void : storeWith({ namespace, session })
  const report = yield* inStore(settings, set, "existing", Effect.andThen(found, checking)).pipe(
    Effect.provideContext(services),
    Effect.provideService(BuildsIndexes, false),
    Effect.catchIf(
      (error) => error instanceof NoStore && settings.store === undefined,
      () => Effect.succeed(nothing)
    )
  )
  const names = [...personal.agents, ...set.on(surfaces.agent)].map(({ name }) => name)
  // A misspelt name must not pass for a check. An agent that is gone still has its sessions.
  if (report.sessions === 0 && given.agent !== undefined && !names.includes(given.agent))
    return yield* refuse(`--agent "${given.agent}" names no agent. The agents are: ${names.join(", ")}.`)
  if (report.sessions === 0) yield* aside(`No session of the workspace ${namespace} was found to check.\n`)
  yield* print(settings.json ? jsonLine(report) : renderPreflight(report))
  const kinds = new Set([...report.findings, ...report.unjudged].map(({ kind }) => kind))
  const failed = [...kinds].filter((kind) => failing.includes(kind))
  if (failed.length > 0) return yield* new Differs({ message: `The preflight found: ${failed.join(", ")}.` })
}, Effect.scoped)
