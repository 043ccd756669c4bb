/** The FTS5 index. It keeps no text and no offsets, and an append never touches it: a search brings it up to date. */
import * as Effect from "effect/Effect"
import type { Database, WordIndex, Work } from "../sql/Database.ts"
import { entriesToIndex } from "../sql/reads.ts"
import { entryId, findTape, onlyRow } from "../sql/tapeRow.ts"
import { wordsOf } from "../search/words.ts"

/** The entries indexed in one transaction, for which other writers wait. */
const BATCH = 1_024

/** More words than this would hardly narrow the candidates. */
const MOST_WORDS = 32

export const wordIndexSchema = [
  "CREATE VIRTUAL TABLE words USING fts5 (text, content = '', contentless_delete = 1, detail = none, tokenize = ascii)",
  "CREATE TABLE indexed (tape INTEGER PRIMARY KEY, length INTEGER NOT NULL)"
]

/** Indexes some more of a tape, and says whether it has reached `goal` or the end. */
const catchUp = (name: string, tape: number, goal: number): Work<boolean> =>
  Effect.fnUntraced(function* (query) {
    const mark = "SELECT coalesce(max(length), 0) AS start FROM indexed WHERE tape = ?"
    const { start } = yield* onlyRow(query<{ start: number }>(mark, tape))
    const select = "SELECT body FROM entries WHERE id >= ? AND id < ? ORDER BY id"
    const rows = yield* query<{ body: string }>(select, entryId(tape, start), entryId(tape, start + BATCH))
    for (const entry of yield* entriesToIndex(name, rows)) {
      const text = wordsOf(entry).join(" ")
      if (text) yield* query("INSERT INTO words (rowid, text) VALUES (?, ?)", entryId(tape, entry.position), text)
    }
    yield* query("INSERT OR REPLACE INTO indexed (tape, length) VALUES (?, ?)", tape, start + rows.length)
    return rows.length < BATCH || start + BATCH >= goal
  })

export const wordIndex = (database: Database): WordIndex => ({
  search: Effect.fnUntraced(function* (namespace, words, session) {
    const only = session === undefined ? undefined : yield* findTape(database.read, { namespace, session })
    if (session !== undefined && only === undefined) return []
    const [first, last] = only ? [only.id, only.id] : [0, 2 ** 31 - 2]
    const behind = yield* database.read<{ id: number; length: number }>(
      `SELECT id, tapes.length FROM tapes LEFT JOIN indexed ON tape = id
       WHERE namespace = ? AND id BETWEEN ? AND ? AND tapes.length > coalesce(indexed.length, 0)`,
      JSON.stringify(namespace),
      first,
      last
    )
    for (const { id, length } of behind) {
      while (!(yield* database.submitUnsafe("unsynced", catchUp(database.name, id, length)))) yield* Effect.yieldNow
    }
    const quoted = words.slice(0, MOST_WORDS).map((word) => `"${word.replaceAll('"', '""')}"`)
    const rows = yield* database.read<{ session: string; position: number }>(
      `SELECT session, words.rowid & 0xffffffff AS position FROM words CROSS JOIN tapes ON id = words.rowid >> 32
       WHERE words MATCH ? AND words.rowid >= ? AND words.rowid < ? AND namespace = ?`,
      quoted.join(" "),
      entryId(first, 0),
      entryId(last + 1, 0),
      JSON.stringify(namespace)
    )
    return rows.map((row) => ({ session: JSON.parse(row.session), position: row.position }))
  }),

  forget: (tape) => (query) =>
    Effect.andThen(
      query("DELETE FROM words WHERE rowid >= ? AND rowid < ?", entryId(tape, 0), entryId(tape + 1, 0)),
      Effect.asVoid(query("DELETE FROM indexed WHERE tape = ?", tape))
    )
})
