/** The CLI's runtime, made from the settings. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { Approver } from "../../agent/approval.ts"
import { ConfigurationError } from "../../core/Errors.ts"
import { pick, starting } from "../../plugin/acquire.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Providers from "../../provider/named.ts"
import * as Capstan from "../../runtime/Capstan.ts"
import type { Model } from "../../stage/Model.ts"
import { isAttended } from "../confirm.ts"
import { buildEnvironment } from "../environment.ts"
import { loadAgent, type Loading } from "../plugins/load.ts"
import type { Settings } from "../settings.ts"
import { type Access, chooseStore } from "../store.ts"
import { askAtTerminal } from "./showTurn.ts"

export const chooseModel = Effect.fnUntraced(function* ({ baseUrl, model }: Pick<Settings, "baseUrl" | "model">) {
  if (model !== undefined) return model
  // A key that happens to be set is not sent to a server that it was not meant for.
  if (baseUrl !== undefined) {
    return yield* new ConfigurationError({ message: "A base URL needs a model. Add one, as in --model openai:ID." })
  }
  const detected = yield* Providers.detect
  if (Option.isSome(detected)) return detected.value.model
  return yield* new ConfigurationError({
    message:
      "No model is named and no API key is set. Set a provider's key, such as OPENAI_API_KEY or ANTHROPIC_API_KEY, " +
      "or pass --model PROVIDER:ID (demo:echo works offline)."
  })
})

/** The model of a plugin's provider, or of a stock one. No name is both: that is refused at load. */
export const buildModel = Effect.fnUntraced(function* (settings: Settings, set: PluginSet) {
  const { baseUrl } = settings
  const spec = yield* chooseModel(settings)
  const [given = "", ...id] = spec.split(":")
  const wanted = given.trim().toLowerCase()
  const listed = set.on(surfaces.provider)
  if (listed.length === 0 || Providers.names.includes(wanted))
    return yield* Layer.build(Providers.layer(spec, { baseUrl }))
  const found =
    listed.find(({ name }) => name === given.trim()) ?? listed.find(({ name }) => name.toLowerCase() === wanted)
  if (found === undefined) {
    const names = [...Providers.names, ...listed.map(({ name }) => name)].join(", ")
    return yield* new ConfigurationError({
      message: `Unknown provider "${given}". Write a model as PROVIDER:ID, with one of: ${names}.`
    })
  }
  const provider = yield* pick(set, surfaces.provider, found.name)
  return yield* starting(
    found,
    Effect.suspend(() => Layer.build(provider({ model: id.join(":").trim(), baseUrl })))
  )
})

/** What a command brings of its own, in place of the settings' model and of questions on standard error. */
interface Own {
  readonly model: Context.Context<Model>
  readonly approver: Approver["Service"] | undefined
}

/** A plugin's own `Approver` is left to do the asking. */
const approver = ({ json }: Settings, set: PluginSet, own: Own | undefined): Layer.Layer<never> => {
  const asks = own ? own.approver : isAttended() && !json ? askAtTerminal : undefined
  return asks && !set.on(surfaces.service).some(({ name }) => name === Approver.key)
    ? Layer.succeed(Approver, asks)
    : Layer.empty
}

/** Opens the runtime for the scope. The store comes last, so that a wrong model or plugin path creates no file. */
export const openRuntime = Effect.fnUntraced(function* (
  settings: Settings,
  access: Access,
  loading?: Loading,
  own?: Own
) {
  const { agent, set } = yield* loadAgent(settings, loading)
  const model = own?.model ?? (yield* buildModel(settings, set))
  const environment = yield* buildEnvironment(settings, set)
  const { isDurable, layer } = yield* chooseStore(settings, access, set)
  const services = yield* Layer.build(
    Capstan.layer({ agents: [agent], plugins: set, prices: settings.prices }).pipe(
      Layer.provide([
        Layer.succeedContext(model),
        Layer.succeedContext(environment),
        layer,
        approver(settings, set, own)
      ])
    )
  )
  return { services, isDurable }
})
