/** The runtime, with each session placed on one of a cluster's runners. */
import { MessageStorage } from "effect/cluster/MessageStorage"
import { Sharding } from "effect/cluster/Sharding"
import { ShardingConfig } from "effect/cluster/ShardingConfig"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Agent from "../agent/Agent.ts"
import type { NeedsOf } from "../agent/Needs.ts"
import type { ConfigurationError, PluginError } from "../core/Errors.ts"
import type { AnyPlugin } from "../plugin/Contribution.ts"
import * as Runtime from "../runtime/open.ts"
import type { Objection } from "../session/Sessions.ts"
import type { TapeStore } from "../tape/TapeStore.ts"
import { layerCluster } from "./layerCluster.ts"

export { layerPostgres, type PostgresOptions } from "./node.ts"

/** The options of `Cluster.layer`: those of `Capstan.layer`, and `objection`. Give every node the same options. */
export interface Options<Agents, Plugins, R = never, Shared = Plugins> extends Runtime.Options<
  Agents,
  Plugins,
  R,
  Shared
> {
  /**
   * Given a recorded envelope, returns a reason why this runner must not take its turn, or `undefined`. Refused work
   * stays queued.
   */
  readonly objection?: Objection | undefined
}

/** A caller's services do not reach a runner, so there is no other source of those that are per turn. */
type Restoring<T> = [Exclude<NeedsOf<T, "perTurn">, NeedsOf<T, "provides">>] extends [never]
  ? unknown
  : { readonly restore: object }

/**
 * Builds the runtime on a cluster, in place of `Capstan.layer`. It also needs a store that every node shares, and
 * `effect/cluster`'s services: `Cluster.layerPostgres` provides both.
 *
 * @example
 * const Live = Cluster.layer({ agents: [support] }).pipe(
 *   Layer.provide(Cluster.layerPostgres({ url: "postgres://capstan@localhost/capstan" }))
 * )
 */
export const layer = <
  Agents extends Agent.Any = never,
  Plugins extends AnyPlugin = never,
  R = never,
  Shared extends AnyPlugin = never
>(
  given?: Options<Agents, Plugins, R, Shared> & NoInfer<Restoring<Agents | Plugins | Shared>>
): Layer.Layer<
  Runtime.Provided<Agents | Plugins | Shared>,
  PluginError | ConfigurationError,
  | Runtime.Required<Agents, Plugins | Shared, R, Shared>
  | Exclude<TapeStore, NeedsOf<Agents | Plugins | Shared, "provides">>
  | Sharding
  | MessageStorage
> =>
  Layer.effectContext(
    Effect.flatMap(Effect.context<Sharding | MessageStorage>(), (cluster) => {
      const { objection, ...options }: Options<Agents, Plugins, R, Shared> = given ?? {}
      const isClient = Option.exists(Context.getOption(cluster, ShardingConfig), ({ runnerAddress }) =>
        Option.isNone(runnerAddress)
      )
      const sessions = Layer.provide(
        layerCluster({ isClient, objection }),
        Layer.succeedContext(Context.pick(Sharding, MessageStorage)(cluster))
      )
      // `open` exports every key that a plugin declares, or fails.
      return Runtime.open(options, { sessions }) as Effect.Effect<
        Context.Context<unknown>,
        PluginError | ConfigurationError
      >
    })
  )
