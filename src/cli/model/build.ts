/** The model that the settings name, with its fallbacks. */
import * as Config from "effect/Config"
import * as ConfigProvider from "effect/ConfigProvider"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Record from "effect/Record"
import * as Redacted from "effect/Redacted"
import { ConfigurationError } from "../../core/Errors.ts"
import { pick, starting } from "../../plugin/acquire.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Fallback from "../../provider/Fallback.ts"
import * as Providers from "../../provider/named.ts"
import { Model } from "../../stage/Model.ts"
import { refuse } from "../config/setting.ts"
import type { Settings } from "../config/settings.ts"

type Connection = Pick<Settings, "baseUrl" | "headers" | "body">

export const providerOf = (spec: string) => spec.split(":")[0]!.trim().toLowerCase()

export const chooseModel = Effect.fnUntraced(function* ({ baseUrl, model }: Pick<Settings, "baseUrl" | "model">) {
  if (model !== undefined) return model
  // A key that happens to be set is not sent to a server that it was not meant for.
  if (baseUrl !== undefined) return yield* refuse("A base URL needs a model. Add one, as in --model openai:ID.")
  const detected = yield* Providers.detect
  if (Option.isSome(detected)) return detected.value.model
  return yield* refuse(
    "No model is named and no API key is set. Set a provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, " +
      "or pass --model PROVIDER:ID (demo:echo works offline)."
  )
})

const VARIABLE = /\$\{([A-Za-z_]\w*)\}/g

const fillHeader = Effect.fnUntraced(function* (header: string, value: string) {
  const values = new Map<string, string>()
  for (const [, name = ""] of value.matchAll(VARIABLE)) {
    const unset = () => refuse(`The header ${header} names the variable ${name}, which is not set.`)
    values.set(name, yield* Effect.mapError(Config.String(name), unset))
  }
  // What comes from a variable is taken for a secret.
  return values.size === 0 ? value : Redacted.make(value.replace(VARIABLE, (_, name: string) => values.get(name)!))
})

/** The model of a plugin's provider, or of a stock one. No name is both: that is refused at load. */
const buildOne = Effect.fnUntraced(function* (
  { effort, maxTokens }: Settings,
  set: PluginSet,
  spec: string,
  to: Connection
) {
  const headers = yield* Effect.all(Record.map(to.headers, (value, name) => fillHeader(name, value)))
  const options = { baseUrl: to.baseUrl, effort, maxTokens, headers, body: to.body }
  const [given = "", ...id] = spec.split(":")
  const wanted = providerOf(spec)
  const listed = set.on(surfaces.provider)
  if (listed.length === 0 || Providers.names.includes(wanted)) return yield* Layer.build(Providers.layer(spec, options))
  const found =
    listed.find(({ name }) => name === given.trim()) ?? listed.find(({ name }) => name.toLowerCase() === wanted)
  if (found === undefined) {
    const names = [...Providers.names, ...listed.map(({ name }) => name)].join(", ")
    return yield* refuse(`Unknown provider "${given}". Write a model as PROVIDER:ID, with one of: ${names}.`)
  }
  const provider = yield* pick(set, surfaces.provider, found.name)
  return yield* starting(
    found,
    Effect.suspend(() => Layer.build(provider({ ...options, model: id.join(":").trim() })))
  )
})

const OWN_KEY = "CAPSTAN_API_KEY"

const withoutOwnKey = <A, E, R>(building: Effect.Effect<A, E, R>) =>
  Effect.updateService(building, ConfigProvider.ConfigProvider, (all) =>
    ConfigProvider.make((path) => (path[0] === OWN_KEY ? Effect.undefined : all.load(path)))
  ).pipe(
    Effect.mapError((error) =>
      error instanceof ConfigurationError ? refuse(error.message.replace(`${OWN_KEY} or `, "")) : error
    )
  )

/**
 * Builds the settings' model, or `other` in its place. The base URL, headers, body and `CAPSTAN_API_KEY` were given
 * for the first model's server, and reach no other.
 */
export const buildModel = Effect.fnUntraced(function* (settings: Settings, set: PluginSet, other?: string) {
  const first = yield* chooseModel(settings)
  const build = ({ model, "base-url": baseUrl, headers, body }: Settings["fallbacks"][number]) => {
    if (providerOf(model) !== providerOf(first) || baseUrl !== undefined) {
      return withoutOwnKey(buildOne(settings, set, model, { baseUrl, headers: headers ?? {}, body: body ?? {} }))
    }
    return buildOne(settings, set, model, {
      ...settings,
      headers: { ...settings.headers, ...headers },
      body: body ?? settings.body
    })
  }
  const primary = yield* build({ model: other ?? first })
  if (settings.fallbacks.length === 0) return primary
  const others = yield* Effect.forEach(settings.fallbacks, build)
  const asLayer = (built: Context.Context<Model>) => Layer.succeed(Model, Context.get(built, Model))
  return Context.merge(primary, yield* Layer.build(Fallback.layer(asLayer(primary), ...others.map(asLayer))))
})
