import * as Effect from "effect/Effect"
import type { TapeId } from "../TapeStore.ts"
import { nameColumns, type Query } from "./Database.ts"

export interface TapeRow {
  readonly id: number
  readonly length: number
  /** Where a read from the last anchor starts. */
  readonly anchor: number
}

/** An entry's key is its tape and position in one integer, so a tape is one range of one index. */
export const entryId = (tape: number, position: number) => (BigInt(tape) << 32n) + BigInt(position)

export const findTape = <E>(query: Query<E>, tape: TapeId) =>
  Effect.map(
    query<TapeRow>("SELECT id, length, anchor FROM tapes WHERE namespace = ? AND session = ?", ...nameColumns(tape)),
    ([row]) => row
  )

/** The namespace of the rows that a purge has taken the names from. */
export const NAMELESS = JSON.stringify("\0nameless")

/** Row 0 has a fence above any of theirs. A new tape starts there, so no process takes it for one that it remembers. */
export const FENCE_FLOOR = "coalesce((SELECT fence FROM tapes WHERE id = 0), 0)"

/** The tape's integer id, which it gets on first use. */
export const tapeNumber = Effect.fnUntraced(function* <E>(query: Query<E>, tape: TapeId) {
  const found = yield* findTape(query, tape)
  if (found) return found.id
  const insert = `INSERT INTO tapes (namespace, session, fence) VALUES (?, ?, ${FENCE_FLOOR}) RETURNING id`
  return (yield* onlyRow(query<{ id: number }>(insert, ...nameColumns(tape)))).id
})

/** The row of a statement that always gives one. */
export const onlyRow = <Row, E>(rows: Effect.Effect<ReadonlyArray<Row>, E>) =>
  Effect.flatMap(rows, ([row]) => (row ? Effect.succeed(row) : Effect.die("A statement that gives one row gave none")))
