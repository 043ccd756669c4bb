/** The CLI's runtime, as a node of a cluster. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import * as Cluster from "../../cluster/Cluster.ts"
import { membership, type RunnerOptions } from "../../cluster/node.ts"
import { ConfigurationError, ProviderError } from "../../core/Errors.ts"
import { Model } from "../../stage/Model.ts"
import type { TapeStore } from "../../tape/TapeStore.ts"
import { buildEnvironment, sandboxRouting } from "../config/environment.ts"
import { loadAgent } from "../plugins/load.ts"
import type { Settings } from "../config/settings.ts"
import { chooseStore } from "../config/store.ts"
import { buildModel } from "../model/build.ts"

/** A node that takes no turns needs no model, and so no key. */
const noModel = Context.make(Model, {
  id: "none:none",
  stream: () =>
    Stream.fail(new ProviderError({ reason: "invalid-request", message: "A cluster's gateway calls no model." }))
})

export const openNode = Effect.fnUntraced(function* (settings: Settings, runner: RunnerOptions | false) {
  const { agent, set } = yield* loadAgent(settings, undefined, true)
  const store = yield* chooseStore(settings, "create", set)
  if (!store.isRemote || settings.store === undefined) {
    return yield* new ConfigurationError({
      message:
        "The nodes of a cluster must share their store, which only Postgres allows. " +
        "Give each the same --store postgres://..., or CAPSTAN_STORE."
    })
  }
  const model = runner === false ? noModel : yield* buildModel(settings, set)
  const environment = yield* buildEnvironment(settings, set)
  const { objection } = sandboxRouting(settings)
  const services = yield* Layer.build(
    Cluster.layer({ agents: [agent], plugins: set, prices: settings.prices, objection }).pipe(
      Layer.provideMerge(membership({ url: settings.store.value, runner })),
      // A remote store is one that the host provides. It opens first, having better words for a missing database.
      Layer.provide([
        Layer.succeedContext(model),
        Layer.succeedContext(environment),
        store.layer as Layer.Layer<TapeStore, Layer.Error<typeof store.layer>>
      ])
    )
  )
  return { services }
})
