/** The chat's model, which `/model` changes from one turn to the next. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Scope from "effect/Scope"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as surfaces from "../../plugin/surfaces.ts"
import * as Providers from "../../provider/named.ts"
import { Model, type ModelService } from "../../stage/Model.ts"
import { buildModel, chooseModel, providerOf } from "../model/build.ts"
import type { Settings } from "../config/settings.ts"

export const makeModels = Effect.fnUntraced(function* (settings: Settings, set: PluginSet) {
  const scope = yield* Effect.scope
  const first = yield* chooseModel(settings)
  const providers = [...Providers.names, ...set.on(surfaces.provider).map(({ name }) => name.toLowerCase())]
  const built = new Map<string, ModelService>()

  const build = Effect.fnUntraced(function* (spec: string) {
    const model = built.get(spec) ?? Context.get(yield* Scope.provide(buildModel(settings, set, spec), scope), Model)
    built.set(spec, model)
    return { spec, model }
  })

  const listed = new Map<string, ReadonlyArray<string>>()
  /** What the server of a model that has been built offers, each as PROVIDER:ID. A list is fetched once. */
  const offeredBeside = Effect.fnUntraced(function* (spec: string) {
    const provider = providerOf(spec)
    if (!listed.get(provider)?.length) {
      const ids = yield* built.get(spec)?.offered ?? Effect.succeed([])
      listed.set(provider, ids.map((id) => `${provider}:${id}`).sort())
    }
    return listed.get(provider)!
  })

  let chosen = yield* build(first)
  let inUse = chosen.model
  return {
    /** What the runtime has. */
    model: {
      get id() {
        return inUse.id
      },
      get facts() {
        return inUse.facts
      },
      get fallbacks() {
        return inUse.fallbacks ?? []
      },
      stream: (request) => inUse.stream(request)
    } satisfies ModelService,
    chosen: () => chosen.spec,
    used: () => [...built.keys()],
    providers,
    canList: (spec: string) => built.get(spec)?.offered !== undefined,
    offeredBeside,
    /** An id that names no provider is one of the first provider's. */
    specOf: (id: string) => (providers.includes(providerOf(id)) ? id : `${providerOf(first)}:${id}`),
    choose: (spec: string) => Effect.map(build(spec), (next) => void (chosen = next)),
    /** Puts the chosen model to use. It is for the moment before a turn. */
    advance: Effect.sync(() => void (inUse = chosen.model))
  }
})

export type Models = Effect.Success<ReturnType<typeof makeModels>>
