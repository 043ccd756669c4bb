/** The numbered lists of `/model` and `/sessions`. */

/** A choice by its name, or by its number in the list. */
export const matching = (names: ReadonlyArray<string>, given: string) =>
  names.includes(given) || !/^\d{1,4}$/.test(given) ? given : names[Number(given) - 1]

export const numbered = (at: number, isCurrent: boolean) => [isCurrent ? "*" : "", `${at + 1}`]
