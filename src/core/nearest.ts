import { closest } from "fastest-levenshtein"

/** A sentence that offers the nearest name, with a space before it. With no names, nothing. */
export const didYouMean = (given: string, names: Iterable<string>): string => {
  const all = [...names].sort()
  return all.length === 0 ? "" : ` Did you mean "${closest(given.slice(0, 200).toLowerCase(), all)}"?`
}
