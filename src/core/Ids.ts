import * as Context from "effect/Context"
import { randomInt } from "node:crypto"

const ALPHABET = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/** Nine letters and digits is the one form of call id that every provider accepts. */
export const CALL_ID_LENGTH = 9

/** Mints ids from a source of whole numbers. */
export const idsFrom = (below: (limit: number) => number) => (length: number) => {
  let id = ""
  while (id.length < length) id += ALPHABET[below(ALPHABET.length)]
  return id
}

/** Mints ids of letters and digits for sessions, turns and calls. A test can provide a seeded one. */
export const Ids = Context.Reference<(length: number) => string>("effect-capstan/Ids", {
  defaultValue: () => idsFrom(randomInt)
})
