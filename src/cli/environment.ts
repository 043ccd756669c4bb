/** Where the CLI's tools run. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { ConfigurationError } from "../core/Errors.ts"
import { pick, starting } from "../plugin/acquire.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { Environment } from "../stage/Environment.ts"
import type { Settings } from "./settings.ts"

/** The name that asks for no sandbox, over a setting that names one. */
export const NO_SANDBOX = "none"

/** The sandbox that the settings name, else a plugin's own `Environment`, else this machine. */
export const buildEnvironment = Effect.fnUntraced(function* ({ sandbox, workspace }: Settings, set: PluginSet) {
  const given = sandbox?.trim() ?? NO_SANDBOX
  const wanted = given.toLowerCase()
  if (wanted === NO_SANDBOX) {
    const isProvided = set.on(surfaces.service).some(({ name }) => name === Environment.key)
    return isProvided ? Context.empty() : yield* Layer.build(Environment.layerLocal({ workspace }))
  }
  const listed = set.on(surfaces.sandboxProvider)
  const found = listed.find(({ name }) => name === given) ?? listed.find(({ name }) => name.toLowerCase() === wanted)
  if (found === undefined) {
    const names = [...listed.map(({ name }) => name), NO_SANDBOX].join(", ")
    return yield* new ConfigurationError({ message: `Unknown sandbox "${given}". Name one of: ${names}.` })
  }
  const provider = yield* pick(set, surfaces.sandboxProvider, found.name)
  const built = Effect.filterOrFail(
    Effect.suspend(() => Layer.build(provider({ workspace }))),
    // Plain JavaScript can give any Layer, and the runtime would then use this machine.
    (services) => services.mapUnsafe.has(Environment.key),
    () => "its Layer does not provide an Environment."
  )
  return yield* starting(found, built)
})
