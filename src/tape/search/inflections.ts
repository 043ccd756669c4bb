/** The regular English forms of a word. A search looks each of them up, so an index holds only words as they were written. */

/** The first rule that fits a word says what replaces its end: for the plural, and for -ed and -ing. */
const RULES = [
  [/(?<=[^aeiou])y$/, ["ies", "ied", "ying"]],
  [/(?<=[aeiouy].*[^e])e$/, ["es", "ed", "ing"]],
  [/(?<=[sxz]|[cs]h)$/, ["es", "ed", "ing"]],
  [/(?<=^[^aeiou]*[aeiou])[^aeiouwy]$/, ["$&s", "$&$&ed", "$&$&ing"]],
  [/$/, ["s", "ed", "ing"]]
] as const

const isInflected = (word: string) => /^[a-z]{3,}$/.test(word)

const inflect = (word: string) => {
  const [end, endings] = RULES.find(([each]) => each.test(word))!
  return endings.map((ending) => word.replace(end, ending))
}

/** What a word of a query finds: itself, its forms with an ending, and its singular if it may be a plural. */
export const formsOf = (word: string): Array<string> => {
  if (!isInflected(word)) return [word]
  const singulars = [word.slice(0, -1), word.slice(0, -2), `${word.slice(0, -3)}y`].filter(
    (stem) => isInflected(stem) && inflect(stem)[0] === word
  )
  return [word, ...singulars, ...inflect(word)]
}
