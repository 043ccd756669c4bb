/** What can be said of a model's key and address, with neither shown. */
import * as Effect from "effect/Effect"
import * as Providers from "../../provider/named.ts"
import { findKey } from "../../provider/wire/secrets.ts"

/** The two halves of `PROVIDER:ID`, and the stock provider of that name, if it has a server. */
export const partsOf = (model: string) => {
  const [given = "", ...id] = model.split(":")
  const provider = given.trim()
  return { provider, id: id.join(":").trim(), stock: Providers.all.find(({ name }) => name === provider.toLowerCase()) }
}

/** Which variable holds the key, or which to set. Only a stock provider's are known. */
export const aboutKey = Effect.fnUntraced(function* (model: string) {
  const { stock } = partsOf(model)
  if (stock === undefined) return undefined
  const found = yield* findKey(["CAPSTAN_API_KEY", ...stock.keyVariables])
  if (found !== undefined) return `The key is set, in ${found.variable}.`
  return `No key is set. If the server wants one, set ${[...stock.keyVariables, "CAPSTAN_API_KEY"].join(" or ")}.`
})

/** An address may hold a password or a key, and what is not an address may be one. */
export const shownUrl = (given: string) => {
  if (!/^\s*https?:\/\//i.test(given) || !URL.canParse(given)) return "(not an http(s) URL)"
  if (!/[@?#]/.test(given)) return given
  const { host, password, pathname, protocol, search, username } = new URL(given)
  return `${protocol}//${username || password ? "***@" : ""}${host}${pathname}${search ? "?***" : ""}`
}
