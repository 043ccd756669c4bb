import { distance } from "fastest-levenshtein"

/** How many letters of `a` are left once those of `b` are taken out. */
const strays = (a: string, b: string) => b.split("").reduce((left, letter) => left.replace(letter, ""), a).length

/** Whether one name is likely a slip for the other: a few letters wrong, letters out of order, or only its start. */
export const isNear = (given: string, name: string) => {
  const [a, b] = [given.slice(0, 200).toLowerCase(), name.toLowerCase()]
  const [length, apart] = [Math.max(a.length, b.length), distance(a, b)]
  const most = length < 2 ? 0 : length < 7 ? 1 : length < 12 ? 2 : 3
  // Two letters that have changed places are two edits, but leave the same letters.
  const isShuffled = length > 2 && apart === 2 && strays(a, b) <= 1 && strays(b, a) <= 1
  return apart <= most || isShuffled || (a.length > 2 && b.startsWith(a))
}

/** A sentence that offers the nearest name, with a space before it. If no name is near, nothing. */
export const didYouMean = (given: string, names: Iterable<string>, prefix = ""): string => {
  const apart = (name: string) => distance(given.slice(0, 200).toLowerCase(), name.toLowerCase())
  const near = [...names].filter((name) => isNear(given, name)).sort()
  const [nearest] = near.sort((a, b) => apart(a) - apart(b))
  return nearest === undefined ? "" : ` Did you mean "${prefix}${nearest}"?`
}
