/** Where a model's requests go, and which credentials they carry. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { unescape } from "node:querystring"
import { ConfigurationError, describe, ProviderError } from "../../core/Errors.ts"
import type { ApiKey, ProviderOptions, Vendor } from "../Provider.ts"
import { type Scrub, scrubber } from "../wire/scrub.ts"
import { concealer, findKey, quotable } from "../wire/secrets.ts"
import type { Target } from "./Transport.ts"

type Options = ProviderOptions<ApiKey>
type Headers = Readonly<Record<string, string>>

/** The headers that carry a vendor's key. */
export type Authorize = (key: string | undefined) => Headers

export const bearer: Authorize = (key) => (key === undefined ? {} : { authorization: `Bearer ${key}` })

/** A server, as it is reached with one key. */
export interface Endpoint {
  /** The target of a path below the base URL, and its address without credentials or query, for messages. */
  readonly at: (path: string) => { readonly target: Target; readonly address: string }
  /** What to do about a refused key. */
  readonly keyAdvice: string
  /** A server's words, made fit for an error message. */
  readonly quote: (text: string) => string
  readonly scrub: Scrub
}

const refuse = (message: string) => Effect.fail(new ConfigurationError({ message }))

const isHeaderValue = (value: string) => /^[\t -~]*$/.test(value)

/** `url` has neither its credentials, which are in `headers`, nor the path of a protocol. */
const addressOf = Effect.fnUntraced(function* (vendor: Vendor, options: Options) {
  const base = options.baseUrl ?? vendor.baseUrl
  if (!/^\s*https?:\/\//i.test(base) || !URL.canParse(base)) {
    return yield* refuse(`The base URL for ${vendor.name} is not an http(s) URL such as ${vendor.baseUrl}.`)
  }
  const url = new URL(base)
  url.pathname = url.pathname.replace(/(\/(chat\/completions|responses|messages))?\/*$/, "")
  const [user, password] = [unescape(url.username), unescape(url.password)]
  const basic = user === "" && password === "" ? "" : Buffer.from(`${user}:${password}`).toString("base64")
  url.username = url.password = url.hash = ""
  const headers: Headers = basic === "" ? {} : { authorization: `Basic ${basic}` }
  return { url, headers, secrets: [user, password, basic, url.search.slice(1), ...url.searchParams.values()] }
})

const headersOf = Effect.fnUntraced(function* (options: Options) {
  const headers: Record<string, string> = {}
  const secrets: Array<string> = []
  /** Only these are looked for in replies. Another secret header may hold an ordinary name, such as a project's. */
  const keys: Array<string> = []
  for (const [name, given] of Object.entries(options.headers ?? {})) {
    const value = (typeof given === "string" ? given : Redacted.value(given)).trim()
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return yield* refuse("A name in the headers option is not a header name.")
    if (!isHeaderValue(value)) return yield* refuse(`The ${name} header holds a character that HTTP does not allow.`)
    const forms = [value, value.replace(/^\w+ /, "")]
    if (/auth|key|token|secret/i.test(name)) keys.push(...forms)
    else if (typeof given !== "string") secrets.push(...forms)
    headers[name.toLowerCase()] = value
  }
  return { headers, keys, secrets }
})

/** Checks the options. `current` gives the endpoint for the next attempt, which changes only when the key does. */
export const resolve = Effect.fnUntraced(function* (vendor: Vendor, authorize: Authorize, options: Options) {
  const { url, ...inUrl } = yield* addressOf(vendor, options)
  const own = yield* headersOf(options)
  const variables = ["CAPSTAN_API_KEY", ...vendor.keyVariables]
  const isRequired = vendor.keyVariables.length > 0 && url.origin === new URL(vendor.baseUrl).origin

  const withKey = Effect.fnUntraced(function* (found?: { readonly variable: string; readonly key: Redacted.Redacted }) {
    const key = found ? Redacted.value(found.key).trim() : ""
    const lack = found ? "The apiKey option is empty." : `Set ${variables.join(" or ")}.`
    if (key === "" && isRequired) return yield* refuse(`No API key for ${vendor.name}. ${lack}`)
    if (!isHeaderValue(key)) {
      return yield* refuse(`The key in ${found?.variable} holds a line break or another character that no key has.`)
    }
    const usual = { accept: "text/event-stream, application/json", "user-agent": "effect-capstan" }
    const headers = { ...usual, ...inUrl.headers, ...authorize(key || undefined), ...own.headers }
    const conceal = concealer([key, ...inUrl.secrets, ...own.keys, ...own.secrets])
    const scrub = scrubber([key, ...own.keys])
    const at = (path: string) => {
      const { href, origin, pathname } = new URL(`${url.origin}${url.pathname.replace(/\/$/, "")}${path}${url.search}`)
      const address = origin + (key.length < 16 ? pathname : conceal(pathname))
      return { target: Redacted.make({ url: href, headers }), address }
    }
    const keyAdvice = key === "" ? lack : `Check the key in ${found?.variable}.`
    return { at, keyAdvice, quote: (text) => quotable(conceal(text)), scrub } satisfies Endpoint
  })

  const { apiKey } = options
  const fromOption = (key: Redacted.Redacted) => withKey({ variable: "the apiKey option", key })
  if (apiKey === undefined || Redacted.isRedacted(apiKey)) {
    const fixed: Endpoint = yield* apiKey ? fromOption(apiKey) : Effect.flatMap(findKey(variables), withKey)
    return { url, current: Effect.succeed(fixed) }
  }
  let last: { readonly key: Redacted.Redacted; readonly endpoint: Endpoint } | undefined
  const current = Effect.gen(function* () {
    const key = yield* apiKey
    if (!Redacted.isRedacted(key)) return yield* refuse("it must give a Redacted string.")
    const isSame = last !== undefined && Redacted.value(last.key) === Redacted.value(key)
    return (last = isSame ? last! : { key, endpoint: yield* fromOption(key) }).endpoint
  })
  const keyless = (error: unknown) => {
    const message = `The apiKey Effect of ${vendor.name} failed: ${quotable(describe(error))}`
    return error instanceof ProviderError ? error : new ProviderError({ reason: "authentication", message })
  }
  return { url, current: Effect.mapError(current, keyless) }
})
