/** Tapes in PostgreSQL, which the processes of many machines can share. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import type { ConfigurationError, StoreError } from "../core/Errors.ts"
import { durableLayer } from "./durableLayer.ts"
import { connect, providedClient } from "./postgres/connect.ts"
import { makePostgresStore, type Timeouts } from "./postgres/postgresStore.ts"
import { TapeStore } from "./TapeStore.ts"

export type { Timeouts }

/** Where the store is, and how patient. */
export interface Options extends Timeouts {
  /** `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. The tables are created if missing. */
  readonly url: string | Redacted.Redacted
  /** The most connections that the store opens. The default is 10. */
  readonly maxConnections?: number | undefined
}

/** Loads the driver, `@effect/sql-pg`, and connects when it is built. */
export const layer = (options: Options): Layer.Layer<TapeStore, StoreError | ConfigurationError> =>
  durableLayer(Effect.flatMap(connect(options), (server) => makePostgresStore(server, options)))

/** On the program's own `PgClient.layer`. The store shares its pool, and never joins one of its transactions. */
export const layerClient = (
  options: Timeouts = {}
): Layer.Layer<TapeStore, StoreError | ConfigurationError, SqlClient> =>
  durableLayer(Effect.flatMap(providedClient, (server) => makePostgresStore(server, options)))
