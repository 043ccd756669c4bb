/** The GIN index of `wordsOf`. An append never touches it: a search brings it up to date. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../core/Errors.ts"
import type { Query, WordIndex } from "../sql/Database.ts"
import { entriesToIndex } from "../sql/reads.ts"
import { wordsOf } from "../search/words.ts"
import { dialect } from "./schema.ts"

/** The entries indexed in one statement, for which their tape's writer waits. */
const BATCH = 256

/** More words than this would hardly narrow the candidates. */
const MOST_WORDS = 32

/** Short enough for an index entry, and with no character that the server refuses. */
const indexed = (word: string) => JSON.stringify(word.slice(0, 64)).slice(1, -1)

const UNINDEXED = `
  SELECT indexed AS start, removal_token::text AS removal, body FROM capstan_tapes, LATERAL (
    SELECT position, body FROM capstan_entries WHERE tape = id AND position >= indexed ORDER BY position LIMIT ${BATCH}
  ) AS batch WHERE id = ? ORDER BY position`

export const wordSearch = (query: Query<StoreError>, name: string): WordIndex["search"] => {
  const catchUp = Effect.fnUntraced(function* (id: string, goal: number) {
    while (true) {
      const rows = yield* query<{ start: number; removal: string | null; body: string }>(UNINDEXED, id)
      const [first] = rows
      if (first === undefined || first.start >= goal) return
      const texts = (yield* entriesToIndex(name, rows)).map((entry) => wordsOf(entry).map(indexed).join(" "))
      yield* query("CALL capstan_index(?, ?, ?, ?)", id, first.removal, first.start, texts)
    }
  })

  return Effect.fnUntraced(function* (namespace, words, session) {
    const within =
      session === undefined ? dialect.is("namespace") : `${dialect.is("namespace")} AND ${dialect.is("session")}`
    const names = (session === undefined ? [namespace] : [namespace, session]).map((each) => JSON.stringify(each))
    const behind = yield* query<{ id: string; length: number }>(
      `SELECT id::text, length FROM capstan_tapes WHERE ${within} AND length > indexed`,
      ...names
    )
    for (const { id, length } of behind) yield* catchUp(id, length)
    const rows = yield* query<{ session: string; position: number }>(
      `SELECT session, position FROM capstan_words JOIN capstan_tapes ON id = tape WHERE ${within} AND words @> ?`,
      ...names,
      words.slice(0, MOST_WORDS).map(indexed)
    )
    return rows.map((row) => ({ session: JSON.parse(row.session), position: row.position }))
  })
}
