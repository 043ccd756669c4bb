/** Keeps out what a web page could make a browser send: a request under the page's own name, or from its origin. */
import * as Effect from "effect/Effect"
import * as HttpMiddleware from "effect/http/HttpMiddleware"
import { HttpServerRequest } from "effect/http/HttpServerRequest"
import * as Response from "effect/http/HttpServerResponse"
import { isIP } from "node:net"
import type { ErrorJson } from "../../core/Errors.ts"
import type { Options } from "./options.ts"

export const isLoopback = (host: string) => /^(localhost|127(\.\d+){3}|\[?::1\]?)$/i.test(host)

export const refusal = (status: number, error: ErrorJson) => Response.jsonUnsafe(error, { status })

const forbidden = (reason: "host" | "origin") =>
  Effect.succeed(
    refusal(403, {
      kind: "invalid_input",
      reason,
      message: `The gateway does not accept this ${reason}. Add it to "allowed-${reason}s" in config.toml's [gateway].`
    })
  )

const parse = (address: string) => (URL.canParse(address) ? new URL(address) : undefined)

export const fence = ({ host: bound, hosts, origins }: Pick<Options, "host" | "hosts" | "origins">) => {
  // DNS rebinding can point a page's own name at this machine, but not an IP address.
  const isOurs = (name: string) =>
    isLoopback(name) ||
    name === bound.toLowerCase() ||
    hosts.includes(name) ||
    (!isLoopback(bound) && isIP(name.replace(/^\[|\]$/g, "")) !== 0)
  const cors = HttpMiddleware.cors({
    allowedOrigins: (origin) => origins.includes(origin),
    exposedHeaders: ["retry-after"]
  })

  return <E, R>(handle: Effect.Effect<Response.HttpServerResponse, E, R>) =>
    HttpServerRequest.use(({ headers: { host = "", origin } }) => {
      const asked = parse(`http://${host}`)
      if (asked === undefined || !isOurs(asked.hostname)) return forbidden("host")
      if (origin === undefined || parse(origin)?.host === asked.host) return handle
      return origins.includes(origin) ? cors(handle) : forbidden("origin")
    })
}
