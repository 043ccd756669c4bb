import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { ConfigurationError } from "../../core/Errors.ts"

/** The first of these variables that holds more than blanks. */
export const findKey = Effect.fnUntraced(
  function* (variables: ReadonlyArray<string>) {
    for (const variable of variables) {
      const key = yield* Config.Redacted(variable).pipe(Config.withDefault(Redacted.make("")))
      if (Redacted.value(key).trim() !== "") return { variable, key }
    }
    return undefined
  },
  (found, variables) =>
    Effect.mapError(found, () => new ConfigurationError({ message: `Could not read ${variables.join(" or ")}.` }))
)

/** Makes a function that removes these secrets from text, also in the encodings that a server may echo them in. */
export const concealer = (secrets: ReadonlyArray<string>): ((text: string) => string) => {
  const forms = secrets
    .filter((secret) => secret !== "")
    .flatMap((secret) => {
      const quoted = JSON.stringify(secret).slice(1, -1)
      return [secret, quoted, quoted.replaceAll("/", "\\/"), encodeURIComponent(secret.toWellFormed())]
    })
    .sort((a, b) => b.length - a.length)
    .map((form) => {
      const literal = form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")
      // A placeholder key such as "x" would otherwise be cut out of every word.
      return form.length < 8 ? `(?<![A-Za-z0-9])${literal}(?![A-Za-z0-9])` : literal
    })
  if (forms.length === 0) return (text) => text
  const pattern = new RegExp([...new Set(forms)].join("|"), "g")
  return (text) => text.replace(pattern, "<redacted>")
}

const LONGEST_QUOTE = 500

/** A server's words as one short line that is safe on a terminal. Conceal first: a cut could split a secret. */
export const quotable = (text: string): string => {
  const line = text.replace(/[\s\p{Cc}\p{Bidi_Control}]+/gu, " ").trim()
  return (line.length > LONGEST_QUOTE ? `${line.slice(0, LONGEST_QUOTE)}…` : line).toWellFormed()
}
