/** The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose, read as curl reads them. */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { ConfigurationError } from "../../core/Errors.ts"
import { findKey } from "../wire/secrets.ts"

/** A proxy's URL may hold a password, so it is read as a key is. */
const read = (name: string) => findKey([name.toLowerCase(), name.toUpperCase()])

const isInRange = (address: string, entry: string) => {
  const { BlockList, isIP } = process.getBuiltinModule("node:net")
  const [, network = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? []
  const version = isIP(address)
  if (version === 0 || isIP(network) !== version || Number(bits) > (version === 4 ? 32 : 128)) return false
  const [range, family] = [new BlockList(), version === 4 ? ("ipv4" as const) : ("ipv6" as const)]
  range.addSubnet(network, Number(bits), family)
  return range.check(address, family)
}

/** An entry is `*`, a range such as `10.0.0.0/8`, or a host with an optional port, which covers its subdomains too. */
const isExempt = ({ hostname, port, protocol }: URL, list: string) =>
  list
    .toLowerCase()
    .split(/[\s,]+/)
    .map((entry) => entry.replace(/^\*?\./, ""))
    .some((entry) =>
      [
        "*",
        hostname,
        hostname.replace(/^\[|\]$/g, ""),
        `${hostname}:${port || (protocol === "https:" ? 443 : 80)}`
      ].some((name) => entry !== "" && (name === entry || name.endsWith(`.${entry}`) || isInRange(name, entry)))
    )

export const proxyFor = Effect.fnUntraced(function* (url: URL) {
  const [found, exempt] = [yield* read(`${url.protocol.slice(0, -1)}_proxy`), yield* read("no_proxy")]
  if (found === undefined || (exempt !== undefined && isExempt(url, Redacted.value(exempt.key)))) return undefined
  const given = Redacted.value(found.key).trim()
  const address = given.includes("://") ? given : `http://${given}`
  if (/^https?:/i.test(address) && URL.canParse(address)) return { variable: found.variable, url: new URL(address) }
  const message = `${found.variable} is not the URL of an http(s) proxy. Correct it, or add ${url.hostname} to NO_PROXY.`
  return yield* new ConfigurationError({ message })
})
