/** Which of some texts bear on a query. */
import { wordsIn } from "./words.ts"

/** A prompt may be a whole document. */
const LONGEST_QUERY = 10_000

/** Crude, and enough for "tests" to find "test", and "deployed" "deployment". */
const stemOf = (word: string) => (/^\p{L}{4,}$/u.test(word) ? word.replace(/s$/, "").slice(0, 6) : word)

const stemsOf = (text: string) => new Set(wordsIn(text.normalize()).map(({ word }) => stemOf(word)))

/** @internal The items that share a word with the query, the best first. A rare word counts for more, and ties keep their order. */
export const rankByWords = <A>(items: ReadonlyArray<A>, query: string, textOf: (item: A) => string): Array<A> => {
  const wanted = stemsOf(query.slice(0, LONGEST_QUERY))
  const matches = items.map((item) => ({ item, shared: [...stemsOf(textOf(item))].filter((stem) => wanted.has(stem)) }))
  const counts = new Map<string, number>()
  for (const stem of matches.flatMap(({ shared }) => shared)) counts.set(stem, (counts.get(stem) ?? 0) + 1)
  const weightOf = (stem: string) => Math.log(1 + items.length / (counts.get(stem) ?? 1)) ** 2
  return matches
    .filter(({ shared }) => shared.length > 0)
    .map(({ item, shared }) => ({ item, score: shared.reduce((sum, stem) => sum + weightOf(stem), 0) }))
    .sort((a, b) => b.score - a.score)
    .map(({ item }) => item)
}
