/** Tapes in PostgreSQL, which the processes of many machines can share. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import type { ConfigurationError, StoreError } from "../core/Errors.ts"
import { durableLayer } from "./store/durableLayer.ts"
import { connect, providedClient } from "./postgres/connect.ts"
import { makePostgresStore, type Timeouts } from "./postgres/postgresStore.ts"
import { TapeStore } from "./TapeStore.ts"

export type { Timeouts }

/** The options of `PostgresTapeStore.layer`. */
export interface Options extends Timeouts {
  /** The database, as `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. The tables are created if missing. */
  readonly url: string | Redacted.Redacted
  /** The most connections that the store opens. The default is 10. */
  readonly maxConnections?: number | undefined
}

/**
 * Provides a `TapeStore` that keeps sessions in Postgres. Building the Layer loads the driver, `@effect/sql-pg`, and
 * connects.
 *
 * @example
 * const store = PostgresTapeStore.layer({ url: yield* Config.Redacted("DATABASE_URL") })
 */
export const layer = (options: Options): Layer.Layer<TapeStore, StoreError | ConfigurationError> =>
  durableLayer(Effect.flatMap(connect(options), (server) => makePostgresStore(server, options)))

/**
 * Provides a Postgres `TapeStore` on the program's own `PgClient.layer`. The store shares that pool, and never joins
 * one of the program's transactions.
 */
export const layerClient = (
  options: Timeouts = {}
): Layer.Layer<TapeStore, StoreError | ConfigurationError, SqlClient> =>
  durableLayer(Effect.flatMap(providedClient, (server) => makePostgresStore(server, options)))
