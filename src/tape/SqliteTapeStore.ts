/** Tapes in one SQLite file, which the processes of one machine can share. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { StoreError } from "../core/Errors.ts"
import { DEFAULT_LEASE_MILLIS } from "./holder.ts"
import { makeSqlStore } from "./sql/sqlStore.ts"
import { connect } from "./sqlite/connect.ts"
import { groupCommit } from "./sqlite/groupCommit.ts"
import { TapeStore } from "./TapeStore.ts"

/** Where the store is, and how patient. */
export interface Options {
  /** It is created if missing, with its parent directories. */
  readonly filename: string
  /** How long this process may stall before a waiting one takes its leases. The default is 30 seconds. */
  readonly leaseTimeout?: Duration.Input | undefined
}

/** Loads the driver and opens the file when it is built. That needs Node 22.19 or newer. */
export const layer = ({ filename, leaseTimeout = DEFAULT_LEASE_MILLIS }: Options): Layer.Layer<TapeStore, StoreError> =>
  Layer.effect(
    TapeStore,
    Effect.gen(function* () {
      const database = yield* groupCommit(yield* connect(filename), filename)
      return yield* makeSqlStore(database, Duration.toMillis(leaseTimeout))
    })
  )
