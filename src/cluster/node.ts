/** One node of a cluster on Postgres: the store, and `effect/cluster` over WebSockets, tuned to fail over in seconds. */
import * as NodeCrypto from "@effect/platform-node/NodeCrypto"
import * as NodeHttpServer from "@effect/platform-node/NodeHttpServer"
import * as HttpRunner from "effect/cluster/HttpRunner"
import type { MessageStorage } from "effect/cluster/MessageStorage"
import * as RunnerAddress from "effect/cluster/RunnerAddress"
import * as RunnerHealth from "effect/cluster/RunnerHealth"
import * as Runners from "effect/cluster/Runners"
import * as RunnerServer from "effect/cluster/RunnerServer"
import type { Sharding } from "effect/cluster/Sharding"
import * as ShardingConfig from "effect/cluster/ShardingConfig"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as HttpRouter from "effect/http/HttpRouter"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Response from "effect/http/HttpServerResponse"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as RpcClient from "effect/rpc/RpcClient"
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import * as Socket from "effect/socket/Socket"
import { SqlClient } from "effect/sql/SqlClient"
import { createServer } from "node:http"
import { type AddressInfo, isIPv6 } from "node:net"
import { ConfigurationError, describe, type StoreError } from "../core/Errors.ts"
import { MAX_ENTRY } from "../core/sizes.ts"
import { connect } from "../tape/postgres/connect.ts"
import * as PostgresTapeStore from "../tape/PostgresTapeStore.ts"
import type { TapeStore } from "../tape/TapeStore.ts"
import { HAND_OVER } from "./runner.ts"

type Config = ShardingConfig.ShardingConfig["Service"]

/** Where a runner listens. Its port has no authentication and no encryption, so it belongs on a private network. */
export interface RunnerOptions {
  /** The address at which other nodes reach this runner. The default is `127.0.0.1`. */
  readonly host?: string | undefined
  /** The port to listen on. The default is any free one. */
  readonly port?: number | undefined
  /** The address to listen on, where that is not `host`. */
  readonly bind?: string | undefined
}

/** The options of `Cluster.layerPostgres`: those of the Postgres store, and this node's part in the cluster. */
export interface PostgresOptions extends PostgresTapeStore.Options {
  /** Where this node listens as a runner. With `false`, the node sends turns to the runners, and takes none. */
  readonly runner?: RunnerOptions | false | undefined
  /** Settings for `effect/cluster`, which override Capstan's. */
  readonly sharding?: Partial<Omit<Config, "runnerAddress" | "runnerListenAddress">> | undefined
}

/** A runner that has been silent for this long has lost its sessions. */
const SILENCE = "6 seconds"

const shardingDefaults: Partial<Config> = {
  // Shards are released one statement at a time, and with the stock 300 that can outlast a refresh.
  shardsPerGroup: 64,
  shardLockExpiration: SILENCE,
  // This is also how long a refresh may take, and a busy runner that overruns it gives up all its sessions.
  shardLockRefreshInterval: "2 seconds",
  refreshAssignmentsInterval: "500 millis",
  runnerHealthCheckInterval: "2 seconds",
  entityMessagePollInterval: "1 second",
  entityTerminationTimeout: HAND_OVER,
  entityMaxIdleTime: "30 seconds",
  maxResidentEntities: "unbounded"
}

/** The stock client would take up to ten seconds to give up on a runner that has frozen. */
const layerRunnerClient = Layer.effect(
  Runners.RpcClientProtocol,
  Effect.map(RpcSerialization.RpcSerialization, (serialization) => ({
    codecFor: serialization.codecFor,
    make: ({ host, port }) =>
      RpcClient.makeProtocolSocket({ pingInterval: "1 second", pingTimeout: SILENCE }).pipe(
        Effect.provideServiceEffect(
          Socket.Socket,
          Socket.makeWebSocket(`ws://${isIPv6(host) ? `[${host}]` : host}:${port}/`)
        ),
        Effect.provideService(Socket.WebSocketConstructor, (url) => new WebSocket(url)),
        Effect.provideService(RpcSerialization.RpcSerialization, serialization)
      )
  }))
)

/** Any web page can open a WebSocket to loopback. A browser says whose page it is, and a node says nothing. */
const noBrowsers = <E, R>(handle: Effect.Effect<Response.HttpServerResponse, E, R>) =>
  HttpServerRequest.use(({ headers }) =>
    headers.origin === undefined ? handle : Effect.succeed(Response.empty({ status: 403 }))
  )

const refuse = (message: string) => new ConfigurationError({ message })

/** It listens first, since its address is part of its settings. */
const listen = Effect.fnUntraced(function* ({ host = "127.0.0.1", port = 0, bind = host }: RunnerOptions) {
  if (["", "0.0.0.0", "::"].includes(host))
    return yield* refuse(
      `Other nodes cannot reach a runner at "${host}". Give this machine's address as the host, and that one to bind.`
    )
  if (!(Number.isInteger(port) && port >= 0 && port <= 65_535))
    return yield* refuse(`A runner's port must be a whole number from 0 to 65535, not ${port}.`)
  const server = createServer()
  const services = yield* Layer.build(
    NodeHttpServer.layer(() => server, { host: bind, port, gracefulShutdownTimeout: 0 })
  ).pipe(
    Effect.mapError(({ cause }) => refuse(`The runner cannot listen on port ${port} of ${bind}: ${describe(cause)}`))
  )
  // A server on a port has such an address.
  return { services, address: RunnerAddress.make(host, (server.address() as AddressInfo).port) }
})

const member = Effect.fnUntraced(function* ({ url, runner = {}, sharding }: PostgresOptions) {
  const listening = runner === false ? undefined : yield* listen(runner)
  // The cluster has connections of its own, so that a rush of turns cannot keep a runner from renewing its locks.
  const { client } = yield* connect({ url, maxConnections: 6 })
  const tables = { prefix: "capstan_cluster" }
  const joining =
    listening === undefined
      ? RunnerServer.layerClientOnly
      : HttpRouter.serve(HttpRunner.layerWebsocketOptions({ path: "/" }), {
          middleware: noBrowsers,
          disableLogger: true,
          disableListenLog: true
        }).pipe(
          Layer.provide(Layer.provide(RunnerHealth.layerPing, Layer.fresh(Runners.layerRpc))),
          Layer.provide(Layer.succeedContext(listening.services))
        )
  return joining.pipe(
    Layer.provide(layerRunnerClient),
    Layer.provideMerge(SqlMessageStorage.layerWith(tables)),
    Layer.provide(Layer.orDie(SqlRunnerStorage.layerWith(tables))),
    Layer.provideMerge(
      ShardingConfig.layer({
        ...shardingDefaults,
        ...sharding,
        runnerAddress: Option.fromUndefinedOr(listening?.address)
      })
    ),
    Layer.provide([
      Layer.succeed(SqlClient, client),
      NodeCrypto.layerDigest,
      RpcSerialization.layerNdjsonWith({ maxBufferSize: 4 * MAX_ENTRY })
    ]),
    // A router that was shared with the program's own server would put the runner's route on that.
    Layer.fresh
  )
})

/** A node without its store. */
export const membership = (options: PostgresOptions) => Layer.unwrap(member(options))

/**
 * Provides the shared `TapeStore` and the cluster services that `Cluster.layer` needs, on Postgres. It creates any
 * missing tables.
 */
export const layerPostgres = (
  options: PostgresOptions
): Layer.Layer<
  TapeStore | Sharding | MessageStorage | ShardingConfig.ShardingConfig,
  ConfigurationError | StoreError
> => Layer.provideMerge(membership(options), PostgresTapeStore.layer(options))
