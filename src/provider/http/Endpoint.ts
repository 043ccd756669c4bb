/** Settles, once, where a model's requests go and which credentials they carry. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { unescape } from "node:querystring"
import { ConfigurationError } from "../../core/Errors.ts"
import type { ProviderOptions, Vendor } from "../Provider.ts"
import type { Protocol } from "../wire/Protocol.ts"
import { concealer, findKey, oneLine } from "../wire/secrets.ts"
import type { Target } from "./Transport.ts"

export interface Endpoint {
  readonly target: Target
  /** The URL without its credentials or query, for messages. */
  readonly address: string
  /** What to do about a refused key. */
  readonly keyAdvice: string
  /** A server's words, made fit for an error message. */
  readonly quote: (text: string) => string
  /** Removes the key from a reply's text. */
  readonly conceal: (text: string) => string
}

/** A shorter key is a placeholder such as "ollama", which a reply may well hold as a word. */
const SHORTEST_REAL_KEY = 16

const refuse = (message: string) => Effect.fail(new ConfigurationError({ message }))

const isHeaderValue = (value: string) => /^[\t -~]*$/.test(value)

const resolveKey = Effect.fnUntraced(function* (vendor: Vendor, options: ProviderOptions, required: boolean) {
  const variables = ["CAPSTAN_API_KEY", ...vendor.keyVariables]
  const found = options.apiKey ? { variable: "the apiKey option", key: options.apiKey } : yield* findKey(variables)
  const key = found ? Redacted.value(found.key).trim() : ""
  if (found === undefined || key === "") {
    const advice = found ? "The apiKey option is empty." : `Set ${variables.join(" or ")}.`
    return required ? yield* refuse(`No API key for ${vendor.name}. ${advice}`) : { key: undefined, advice }
  }
  if (!isHeaderValue(key)) {
    return yield* refuse(`The key in ${found.variable} holds a line break or another character that no key has.`)
  }
  return { key, advice: `Check the key in ${found.variable}.` }
})

export const resolve = Effect.fnUntraced(function* (
  vendor: Vendor,
  protocol: Protocol,
  options: ProviderOptions
): Effect.fn.Return<Endpoint, ConfigurationError> {
  const base = options.baseUrl ?? vendor.baseUrl
  if (!/^\s*https?:\/\//i.test(base) || !URL.canParse(base)) {
    return yield* refuse(`The base URL for ${vendor.name} is not an http(s) URL such as ${vendor.baseUrl}.`)
  }
  const url = new URL(base)
  const path = url.pathname.replace(/\/+$/, "")
  url.pathname = path.endsWith(protocol.path) ? path : path + protocol.path
  const [user, password] = [unescape(url.username), unescape(url.password)]
  const basic = user === "" && password === "" ? "" : Buffer.from(`${user}:${password}`).toString("base64")
  url.username = url.password = url.hash = ""

  const required = vendor.keyVariables.length > 0 && url.origin === new URL(vendor.baseUrl).origin
  const { advice, key } = yield* resolveKey(vendor, options, required)
  const secrets = [key ?? "", user, password, basic, url.search.slice(1), ...url.searchParams.values()]
  const headers: Record<string, string> = {
    accept: "text/event-stream, application/json",
    "user-agent": "effect-capstan",
    ...(basic !== "" && { authorization: `Basic ${basic}` }),
    ...protocol.headers(key)
  }
  for (const [name, given] of Object.entries(options.headers ?? {})) {
    const value = (typeof given === "string" ? given : Redacted.value(given)).trim()
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return yield* refuse("A name in the headers option is not a header name.")
    if (!isHeaderValue(value)) return yield* refuse(`The ${name} header holds a character that HTTP does not allow.`)
    if (typeof given !== "string" || /auth|key|token/i.test(name)) secrets.push(value, value.replace(/^\w+ /, ""))
    headers[name.toLowerCase()] = value
  }

  const conceal = concealer(key !== undefined && key.length >= SHORTEST_REAL_KEY ? [key] : [])
  const concealAll = concealer(secrets)
  return {
    target: Redacted.make({ url: url.href, headers }),
    address: conceal(url.origin + url.pathname),
    keyAdvice: advice,
    quote: (text) => oneLine(concealAll(text)),
    conceal
  }
})
