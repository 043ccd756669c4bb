/** Tapes in one SQLite file, which the processes of one machine can share. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { resolve } from "node:path"
import type { ConfigurationError, StoreError } from "../core/Errors.ts"
import { durableLayer } from "./store/durableLayer.ts"
import { DEFAULT_LEASE_MILLIS } from "./store/holder.ts"
import { makeSqlStore } from "./sql/sqlStore.ts"
import { timerIndexes, withoutTimerIndex } from "./sql/timerIndex.ts"
import { askIndex } from "./sqlite/askIndex.ts"
import { connect, IN_MEMORY } from "./sqlite/connect.ts"
import { groupCommit } from "./sqlite/groupCommit.ts"
import { wordIndex } from "./sqlite/wordIndex.ts"
import { BuildsIndexes, millisOf } from "./store/storeRules.ts"
import { TapeStore } from "./TapeStore.ts"

/** The options of `SqliteTapeStore.layer`. */
export interface Options {
  /** The database's file. It is created if missing, with its parent directories. */
  readonly filename: string
  /** How long this process may stall before a waiting process takes its leases. The default is 30 seconds. */
  readonly leaseTimeout?: Duration.Input | undefined
}

const make = Effect.fnUntraced(function* ({ filename, leaseTimeout = DEFAULT_LEASE_MILLIS }: Options) {
  const leaseMillis = yield* millisOf("The SQLite store's leaseTimeout", leaseTimeout)
  // SQLite would read a relative name that starts with `file:` as a URI.
  const path = filename === IN_MEMORY ? filename : resolve(filename)
  const database = yield* groupCommit(yield* connect(path), path)
  const indexes = yield* BuildsIndexes
  if (indexes && (yield* database.read("SELECT 1 FROM sqlite_schema WHERE name = 'timers'")).length === 0)
    yield* Effect.catch(
      database.submitUnsafe("unsynced", (query) => Effect.forEach(timerIndexes(""), (sql) => query(sql))),
      withoutTimerIndex
    )
  const asking = indexes ? yield* askIndex(database) : undefined
  return TapeStore.of({ ...(yield* makeSqlStore(database, leaseMillis, wordIndex(database))), asking })
})

/**
 * Provides a `TapeStore` that keeps sessions in a SQLite file. Building the Layer loads the driver and opens the file,
 * which needs Node 22.19 or newer.
 *
 * @example
 * const Live = Capstan.layer({ agents: [support] }).pipe(Layer.provide(SqliteTapeStore.layer({ filename: "tapes.db" })))
 */
export const layer = (options: Options): Layer.Layer<TapeStore, StoreError | ConfigurationError> =>
  durableLayer(make(options))
