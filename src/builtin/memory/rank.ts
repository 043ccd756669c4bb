/** Which notes bear on some text. */
import { wordsOf } from "../../tape/index.ts"
import type { Note } from "./notes.ts"

/** A prompt may be a whole document. */
const LONGEST_QUERY = 10_000

/** Crude, and enough for "tests" to find "test", and "deployed" "deployment". */
const stemOf = (word: string) => (/^\p{L}{4,}$/u.test(word) ? word.replace(/s$/, "").slice(0, 6) : word)

const stemsOf = (content: string) => {
  const entry = { position: 0, at: 0, kind: "message", message: { content } }
  return new Set(wordsOf(entry).map(stemOf))
}

/** The notes that share a word with the query, the best first. A rare word counts for more, and ties keep their order. */
export const rank = (notes: ReadonlyArray<Note>, query: string): Array<Note> => {
  const wanted = stemsOf(query.slice(0, LONGEST_QUERY))
  const matches = notes.map((note) => ({ note, shared: [...stemsOf(note.text)].filter((stem) => wanted.has(stem)) }))
  const counts = new Map<string, number>()
  for (const stem of matches.flatMap(({ shared }) => shared)) counts.set(stem, (counts.get(stem) ?? 0) + 1)
  const weightOf = (stem: string) => Math.log(1 + notes.length / (counts.get(stem) ?? 1)) ** 2
  return matches
    .filter(({ shared }) => shared.length > 0)
    .map(({ note, shared }) => ({ note, score: shared.reduce((sum, stem) => sum + weightOf(stem), 0) }))
    .sort((a, b) => b.score - a.score)
    .map(({ note }) => note)
}
