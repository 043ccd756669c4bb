/** The gateway's own settings: flag, variable, the `[gateway]` table, default. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { randomBytes } from "node:crypto"
import { ConfigurationError } from "../../core/Errors.ts"
import { refuseEmpty, variable } from "../config/setting.ts"
import type { Flags, Settings } from "../config/settings.ts"

export interface GatewayFlags extends Flags {
  readonly host?: string | undefined
  readonly port?: string | undefined
  readonly cluster?: boolean | undefined
}

const refuse = (message: string) => new ConfigurationError({ message })

const given = (name: string, flag: string | undefined) =>
  Effect.andThen(refuseEmpty(name, flag), flag === undefined ? variable(name) : Effect.succeed(flag.trim()))

/** One part of each address, as a browser would send it. */
const partsOf = (key: string, example: string, addresses: ReadonlyArray<string>, part: "origin" | "hostname") =>
  Effect.forEach(addresses, (address) =>
    /^https?:\/\/[^*]+$/i.test(address) && URL.canParse(address)
      ? Effect.succeed(new URL(address)[part])
      : refuse(`Each of "${key}" in config.toml's [gateway] must be written as "${example}" is.`)
  )

export const resolveOptions = Effect.fnUntraced(function* (flags: GatewayFlags, { gateway: table }: Settings) {
  const port = (yield* given("port", flags.port)) ?? String(table.port ?? 7411)
  if (!/^\d+$/.test(port) || Number(port) > 65_535)
    return yield* refuse(`--port, CAPSTAN_PORT or "port" in config.toml's [gateway] must be a number from 0 to 65535.`)
  const token = yield* variable("token")
  if (token !== undefined && !/^[!-~]+$/.test(token))
    return yield* refuse("CAPSTAN_TOKEN must be ASCII with no spaces, since it is sent in a header.")
  const { body, rate, streams, "auth-failures": authFailures, ...routerLimits } = table.limits ?? {}
  const hosts = (table["allowed-hosts"] ?? []).map((host) => (host.includes("://") ? host : `http://${host}`))
  return {
    host: ((yield* given("host", flags.host)) ?? (table.host || "127.0.0.1")).replace(/^\[(.*)\]$/, "$1"),
    port: Number(port),
    token: token ?? randomBytes(24).toString("base64url"),
    isTokenNew: token === undefined,
    hosts: yield* partsOf("allowed-hosts", "agent.example.com", hosts, "hostname"),
    origins: yield* partsOf("allowed-origins", "https://app.example.com", table["allowed-origins"] ?? [], "origin"),
    httpLimits: {
      ...(body && { body }),
      ...(rate && { rate }),
      ...(streams && { streams }),
      ...(authFailures && { authFailures })
    },
    routerLimits,
    channels: table.channels,
    debounce: table.debounce,
    retryFor: table["retry-for"] ?? Duration.hours(1),
    drain: table.drain ?? Duration.seconds(25)
  }
})

export type Options = Effect.Success<ReturnType<typeof resolveOptions>>

/** The inspector's address. A browser sends no fragment anywhere, and a token that the user chose is never shown. */
export const linkTo = (address: string, { isTokenNew, token }: Options) =>
  isTokenNew ? `${address}/#token=${token}` : `${address}/`
