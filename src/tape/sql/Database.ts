/** What the SQL store needs of a database. Statements take `?` parameters. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { StoreError } from "../../core/Errors.ts"
import type { TapeId, TapeStore } from "../TapeStore.ts"

/** Runs one statement. The caller names the type of the rows that it selects. */
export type Query<E> = <Row>(sql: string, ...params: Array<unknown>) => Effect.Effect<ReadonlyArray<Row>, E>

/**
 * Work that runs atomically and alone. It may share a transaction with other work, and may be run again after a
 * rollback. So it must fail with a `StoreError` only before it has changed anything.
 */
export type Work<A> = (query: Query<SqlError>) => Effect.Effect<A, SqlError | StoreError>

export interface Database {
  /** Names the database in messages. */
  readonly name: string
  /** Sees only what is committed. */
  readonly read: Query<StoreError>
  /** Queues the work at once, in call order, and returns the wait for its commit. `synced` survives a power cut. */
  readonly submitUnsafe: <A>(durability: "synced" | "unsynced", work: Work<A>) => Effect.Effect<A, StoreError>
}

/** A backend's full-text index. */
export interface WordIndex {
  readonly search: NonNullable<TapeStore["Service"]["search"]>
  /** Drops what it holds of the tape with this id. */
  readonly forget: (tape: number) => Work<void>
}

/** Names are stored as JSON strings, because a text column takes neither NUL nor a lone surrogate. */
export const nameColumns = (tape: TapeId) => [JSON.stringify(tape.namespace), JSON.stringify(tape.session)]
