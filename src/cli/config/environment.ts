/** Where the CLI's tools run. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { FileSystem } from "effect/FileSystem"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import { resumedEnvelope } from "../../agent/waiting/arrivals.ts"
import { destination, isWithin } from "../../builtin/paths.ts"
import { ConfigurationError } from "../../core/Errors.ts"
import { pick, starting } from "../../plugin/acquire.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import { Environment } from "../../stage/Environment.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import type { Settings } from "./settings.ts"

/** The name that asks for no sandbox, over a setting that names one. */
export const NO_SANDBOX = "none"

export const isSandboxed = ({ sandbox = NO_SANDBOX }: Settings) => sandbox.trim().toLowerCase() !== NO_SANDBOX

/** Every command may write the workspace, and the next run obeys the home's config and plugins. */
const requireHomeOutside = Effect.fnUntraced(function* ({ home, workspace }: Settings) {
  const real = yield* destination(yield* FileSystem, home)
  if (!isWithin(workspace, home) && !isWithin(workspace, real)) return
  return yield* new ConfigurationError({
    message: `The sandbox cannot start: the workspace holds CAPSTAN_HOME (${home}), where a command could switch the sandbox off. Move one of them.`
  })
})

/** The sandbox that the settings name, else a plugin's own `Environment`, else this machine. */
export const buildEnvironment = Effect.fnUntraced(function* (settings: Settings, set: PluginSet) {
  const { sandbox, workspace } = settings
  const given = sandbox?.trim() ?? NO_SANDBOX
  const wanted = given.toLowerCase()
  if (!isSandboxed(settings)) {
    const isProvided = set.on(surfaces.service).some(({ name }) => name === Environment.key)
    return isProvided ? Context.empty() : yield* Layer.build(Environment.layerLocal({ workspace }))
  }
  const listed = set.on(surfaces.sandboxProvider)
  const found = listed.find(({ name }) => name === given) ?? listed.find(({ name }) => name.toLowerCase() === wanted)
  if (found === undefined) {
    const names = [...listed.map(({ name }) => name), NO_SANDBOX].join(", ")
    return yield* new ConfigurationError({ message: `Unknown sandbox "${given}". Name one of: ${names}.` })
  }
  yield* requireHomeOutside(settings)
  const provider = yield* pick(set, surfaces.sandboxProvider, found.name)
  const built = Effect.filterOrFail(
    Effect.suspend(() => Layer.build(provider({ workspace }))),
    // Plain JavaScript can give any Layer, and the runtime would then use this machine.
    (services) => services.mapUnsafe.has(Environment.key),
    () => "its Layer does not provide an Environment."
  )
  return yield* starting(found, built)
})

/** For a turn's envelope, which is recorded. */
export const sandboxRecord = (settings: Settings): Schema.JsonObject =>
  settings.sandbox !== undefined && isSandboxed(settings) ? { sandbox: settings.sandbox.trim() } : {}

/** A forgotten flag must not let a turn that began in a sandbox go on outside it. */
const objectionOf =
  ({ sandbox }: Settings) =>
  ({ sandbox: name }: Schema.JsonObject = {}) =>
    sandbox === undefined && Predicate.isString(name)
      ? `This turn began in a sandbox. Add --sandbox ${name}, or --sandbox ${NO_SANDBOX} to go on without one.`
      : undefined

/** The same record and the same care, as options for a router. */
export const sandboxRouting = (settings: Settings) => ({
  stamp: sandboxRecord(settings),
  objection: objectionOf(settings)
})

export const requireSandboxOf = Effect.fnUntraced(function* (session: string, settings: Settings) {
  if (settings.sandbox !== undefined) return
  const message = objectionOf(settings)(
    yield* resumedEnvelope(yield* TapeStore, { namespace: settings.workspace, session })
  )
  if (message !== undefined) return yield* new ConfigurationError({ message })
})
