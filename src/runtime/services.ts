/** Builds plugins' Layers in dependency order, and opens the tape store on the way. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { PluginError } from "../core/Errors.ts"
import { configOf, starting, valueOf } from "../plugin/acquire.ts"
import { OwnConfig } from "../plugin/config.ts"
import type { Contribution } from "../plugin/Contribution.ts"
import type { PluginSet } from "../plugin/PluginSet.ts"
import * as surfaces from "../plugin/surfaces.ts"
import { boundedScope } from "../stage/abandon.ts"
import { Environment, localEnvironment } from "../stage/Environment.ts"
import { keyOfStage, nameOfKey, type Run } from "../stage/middleware.ts"
import { HOW_TO_PROVIDE, inWords } from "../stage/Owner.ts"
import { only, type Services } from "../stage/pluginScope.ts"
import * as MemoryTapeStore from "../tape/MemoryTapeStore.ts"
import { MountedSidecars } from "../tape/Sidecar.ts"
import { TapeStore } from "../tape/TapeStore.ts"

/** A plugin whose Layers are built. */
export interface Built {
  /** The services that only its own code sees. */
  readonly own: Services
  /** Those that it exports. */
  readonly exported: Services
  /** Its replacements, by stage. */
  readonly stages: ReadonlyMap<string, Run>
  /** The Layers that were built, so that none is acquired again. */
  readonly layers: ReadonlyMap<Contribution, unknown>
  readonly config: unknown
}

const fault = (plugins: ReadonlyArray<string>, message: string) => new PluginError({ plugins, message })

const layerSurfaces = [surfaces.layer, surfaces.service, surfaces.stage]

/** Builds these plugins, and those that they require. What is built is released, in reverse, with the scope. */
export const buildServices = Effect.fnUntraced(function* (
  set: PluginSet,
  needed: Iterable<string>,
  host: Services,
  outermost: (store: TapeStore["Service"]) => TapeStore["Service"] = identity,
  byDefault = localEnvironment(process.cwd())
) {
  const scope = yield* Effect.scope
  const enabled = new Set(set.contributions)
  const providers = new Map(set.on(surfaces.service).map(({ name, plugin }) => [name, plugin]))
  const built = new Map<string, Built>()
  const defaults = Context.make(Environment, byDefault)
  let store: TapeStore["Service"] | undefined
  const isStoreDefault = !providers.has(TapeStore.key) && !host.mapUnsafe.has(TapeStore.key)

  const buildWith = <A, E>(own: Services, work: Effect.Effect<A, E, Scope.Scope>) =>
    Effect.provideContext(work, Context.add(Context.merge(host, own), Scope.Scope, scope))

  const provided = Effect.fnUntraced(function* (
    key: string,
    path: ReadonlyArray<string>
  ): Effect.fn.Return<unknown, PluginError> {
    const provider = providers.get(key)
    if (provider !== undefined) return (yield* build(provider, path)).exported.mapUnsafe.get(key)
    return host.mapUnsafe.get(key) ?? defaults.mapUnsafe.get(key)
  })

  const openStore = Effect.fnUntraced(function* (
    path: ReadonlyArray<string>
  ): Effect.fn.Return<TapeStore["Service"], PluginError> {
    if (store !== undefined) return store
    let acquire: Effect.Effect<TapeStore["Service"], PluginError, Scope.Scope> = Effect.flatMap(
      provided(TapeStore.key, path),
      (given) =>
        // It was found under the store's key.
        given === undefined ? MemoryTapeStore.make : Effect.succeed(given as TapeStore["Service"])
    )
    for (const contribution of set.on(surfaces.aroundStore).toReversed()) {
      const { own, exported } = yield* build(contribution.plugin, path)
      const middleware = yield* buildWith(own, valueOf(surfaces.aroundStore, contribution))
      const inner = Effect.setContext(acquire, Context.add(host, Scope.Scope, scope))
      acquire = buildWith(
        Context.merge(own, exported),
        starting(
          contribution,
          Effect.suspend(() => middleware(inner))
        )
      )
    }
    return (store = outermost(yield* buildWith(Context.empty(), acquire)))
  })

  const build = Effect.fnUntraced(function* (
    name: string,
    above: ReadonlyArray<string>
  ): Effect.fn.Return<Built, PluginError> {
    const done = built.get(name)
    if (done !== undefined) return done
    const path = [...above, name]
    if (above.includes(name)) {
      const cycle = path.slice(above.indexOf(name))
      return yield* fault(
        cycle.slice(1),
        `Plugins require each other in a cycle: ${cycle.join(" -> ")}. Move what they share to a plugin of its own.`
      )
    }
    const { plugin } = set["~from"].found.get(name)!
    const config = yield* buildWith(Context.empty(), configOf(set, name))
    let local = config === undefined ? Context.empty() : Context.make(OwnConfig, config)
    for (const key of plugin.requiredKeys) {
      const service = yield* key === TapeStore.key ? openStore(path) : provided(key, path)
      if (service === undefined)
        return yield* fault(
          [name],
          `Plugin "${name}" requires the service "${key}", which neither a plugin nor the host provides.\n${HOW_TO_PROVIDE}`
        )
      local = Context.addUnsafe(local, key, service)
    }

    // One plugin's Layers share what they build with each other, and with no other plugin.
    const memoMap = Layer.makeMemoMapUnsafe()
    const exported = new Map<string, unknown>()
    const stages = new Map<string, Run>()
    const layers = new Map<Contribution, unknown>()
    for (const contribution of plugin.contributions) {
      const surface = layerSurfaces.find((each) => each.name === contribution.surface)
      if (surface === undefined || !enabled.has(contribution)) continue
      const layer = yield* buildWith(local, valueOf(surface, contribution))
      layers.set(contribution, layer)
      const own = yield* Scope.provide(boundedScope(`A finalizer of ${inWords(contribution)}`), scope)
      const made = yield* buildWith(local, starting(contribution, Layer.buildWithMemoMap(layer, memoMap, own)))
      local = Context.merge(
        local,
        only(made, (key) => key !== Layer.CurrentMemoMap.key && nameOfKey(key) === undefined)
      )
      if (surface === surfaces.layer) continue
      const key = surface === surfaces.stage ? keyOfStage(contribution.name) : contribution.name
      if (!made.mapUnsafe.has(key))
        return yield* fault(
          [name],
          `Plugin "${name}" declares "${contribution.name}", which its Layer does not provide.`
        )
      if (surface === surfaces.stage) stages.set(contribution.name, made.mapUnsafe.get(key))
      else exported.set(key, made.mapUnsafe.get(key))
    }
    const result = {
      own: only(local, (key) => !exported.has(key)),
      exported: Context.makeUnsafe(exported),
      stages,
      layers,
      config
    }
    built.set(name, result)
    return result
  })

  const opened = yield* openStore([])
  for (const name of needed) yield* build(name, [])
  const environment = Context.addUnsafe(Context.empty(), Environment.key, yield* provided(Environment.key, []))
  const exported = [...built.values()].reduce((all, plugin) => Context.merge(all, plugin.exported), environment)
  const sidecars = set.on(surfaces.sidecar).map(({ name }) => name)
  return {
    built,
    isStoreDefault,
    exported: exported.pipe(Context.add(TapeStore, opened), Context.add(MountedSidecars, sidecars))
  }
})
