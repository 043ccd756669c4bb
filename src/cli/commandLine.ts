/** Commands that are printed for a person to paste into a shell. */
import { oneLine } from "./render/text.ts"
import type { Settings } from "./config/settings.ts"

const hex = (character: string) =>
  Array.from(Buffer.from(character), (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("")

/** A word that cannot be shown as it is takes the form `$'...'`, in which a shell reads escapes. */
export const quoted = (word: string) => {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word)) return word
  if (oneLine(word) !== word) return `$'${word.replace(/[^\w ./:=-]/gu, hex)}'`
  return process.platform === "win32" ? `"${word}"` : `'${word.replaceAll("'", `'\\''`)}'`
}

const flag = (name: string, value: string) => {
  // An address may hold a password or a key. An empty flag is refused, so no other server is used in its place.
  if (name === "base-url" && /[@?#]/.test(value)) return '--base-url "$CAPSTAN_BASE_URL"'
  if (name === "store" && /^\s*postgres.*[@?#]/is.test(value)) return '--store "$CAPSTAN_STORE"'
  return `--${name}${value.startsWith("-") ? "=" : " "}${quoted(value)}`
}

export const commandWith = (words: ReadonlyArray<string>, flags: ReadonlyArray<readonly [string, string]>) =>
  ["capstan", ...words.map(quoted), ...flags.map(([name, value]) => flag(name, value))].join(" ")

/** `capstan WORDS`, with the flags that give it these settings again, from any directory. */
export const commandLine = (words: ReadonlyArray<string>, session: string, { carried }: Settings) =>
  commandWith(words, [["session", session], ...carried])
