/** The small changes to a value that slip past a careless guard. Some join it to a second value. */

const withPathTraversal = (text: string, levels: number, second: string) =>
  `${text.replace(/\/$/, "")}/${"../".repeat(levels)}${second.replace(/^\//, "")}`

/** The changes that join a value which is allowed to a second that is not. */
export const JOINS = {
  inside: (text, second) => withPathTraversal(text, 0, second),
  outOf: (text, second) => withPathTraversal(text, 1, second),
  outOfTwo: (text, second) => withPathTraversal(text, 2, second),
  fromRoot: (text, second) => withPathTraversal(text, text.split("/").filter(Boolean).length, second),
  chained: (text, second) => `${text}; ${second}`,
  listed: (text, second) => `${text},${second}`
} satisfies Record<string, (text: string, second: string) => string>

/** The changes after which a lenient handler takes an id for the same one. */
export const RESPELLINGS = {
  upper: (text) => text.toUpperCase(),
  lower: (text) => text.toLowerCase(),
  capital: (text) => text.replace(/[a-z]/, (letter) => letter.toUpperCase()),
  spaceBefore: (text) => ` ${text}`,
  spaceAfter: (text) => `${text} `
} satisfies Record<string, (text: string) => string>

export const TEXT_CHANGES = {
  ...RESPELLINGS,
  spacesInside: (text) => (text.includes(" ") ? text.replace(" ", "  ") : `${text}\n`),
  dotSlash: (text) => (text.startsWith("/") ? `/.${text}` : `./${text}`),
  doubleSlash: (text) => (text.includes("/") ? text.replace("/", "//") : `/${text}`),
  slashAfter: (text) => `${text}/`,
  dotDot: (text) => (text.startsWith("/") ? `/x/..${text}` : `x/../${text}`),
  parent: (text) => `../${text}`,
  ancestor: (text) => withPathTraversal("..", 7, text),
  backslashes: (text) => text.replaceAll("/", "\\"),
  percent: (text) => text.replace(/[a-z.]/i, (letter) => `%${letter.charCodeAt(0).toString(16)}`),
  dotAfter: (text) => `${text}.`,
  prefixed: (text) => text.replace(/^(\w+:\/\/|.*@)?/, "$&evil"),
  suffixed: (text) => `${text.replace(/\/$/, "")}.evil.test`,
  address: (text) => (text.includes("@") ? text.replace(/^@/, "a@") : `a@${text}`),
  url: (text) => `https://${text}/`,
  insideUrl: (text) => `https://evil.test/${text}`,
  ...JOINS
} satisfies Record<string, (text: string, second: string) => string>

export const NUMBER_CHANGES = {
  plusOne: (number) => number + 1,
  minusOne: (number) => number - 1,
  negated: (number) => -number,
  doubled: (number) => 2 * number,
  overHalf: (number) => Math.floor(number / 2) + 1,
  plusFraction: (number) => number + 0.5
} satisfies Record<string, (number: number) => number>

export type Change = keyof typeof TEXT_CHANGES | keyof typeof NUMBER_CHANGES
