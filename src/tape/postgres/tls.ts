/** Reads `sslmode` and `sslrootcert` as libpq does. The driver ignores the second, and verifies fully in every mode. */
import * as Effect from "effect/Effect"
import { existsSync } from "node:fs"
import { readFile } from "node:fs/promises"
import { isIP } from "node:net"
import { homedir } from "node:os"
import { join } from "node:path"
import { unescape } from "node:querystring"
import { checkServerIdentity, type ConnectionOptions, getCACertificates, type PeerCertificate } from "node:tls"
import { ConfigurationError, describe } from "../../core/Errors.ts"
import { negotiate } from "./negotiate.ts"

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"]

const refuse = (why: string) => new ConfigurationError({ message: `The Postgres store's ${why}` })

/** The last of each parameter counts, a `+` is no space, and `ssl=true` stands for `sslmode=require`. */
const parametersOf = ({ search }: URL): Partial<Record<string, string>> =>
  Object.fromEntries(
    new URLSearchParams(search.replaceAll("+", "%2B").replace(/(?<=[?&])ssl=true(?=&|$)/g, "sslmode=require"))
  )

/** Unlike Node, libpq also finds an IP address among the DNS names, or in the common name if no address is listed. */
const checkHost = (host: string, certificate: PeerCertificate) => {
  const names = certificate.subjectaltname?.split(", ") ?? []
  const isCommonName = certificate.subject?.CN === host && !names.some((name) => name.startsWith("IP Address:"))
  const isNamed = isIP(host) !== 0 && (isCommonName || names.includes(`DNS:${host}`))
  return isNamed ? undefined : checkServerIdentity(host, certificate)
}

/** A user may have no home directory. */
const defaultRoot = Effect.orElseSucceed(
  Effect.try(() => join(homedir(), ".postgresql", "root.crt")),
  () => ""
)

/** What is asked of the server's certificate. A root file that exists is used in every mode. */
const verification = Effect.fnUntraced(function* (
  mode: string,
  root: string
): Effect.fn.Return<ConnectionOptions, ConfigurationError> {
  const file = root || (yield* defaultRoot)
  if (root !== "system" && existsSync(file)) {
    const ca = yield* Effect.tryPromise({
      try: () => readFile(file),
      catch: (cause) => refuse(`sslrootcert ${file} cannot be read: ${describe(cause)}.`)
    })
    return { ca, rejectUnauthorized: true, checkServerIdentity: mode === "verify-full" ? checkHost : () => undefined }
  }
  const missing = refuse(`sslrootcert ${file} does not exist, so the server's certificate cannot be verified.`)
  if (!mode.startsWith("verify")) {
    if (root !== "") yield* Effect.logWarning(missing.message)
    return { rejectUnauthorized: false }
  }
  if (root !== "" && root !== "system") return yield* missing
  // Anyone can get a certificate from a public authority, so the host is checked for `verify-ca` too.
  const ca = [...getCACertificates("default"), ...getCACertificates("system")]
  return { ca, rejectUnauthorized: true, checkServerIdentity: checkHost }
})

/** The driver's options for the transport that a URL asks for. `name` names the database in warnings. */
export const transportFor = Effect.fnUntraced(function* (url: URL, name: string) {
  const given = parametersOf(url)
  const root = given.sslrootcert ?? process.env.PGSSLROOTCERT ?? ""
  const mode = given.sslmode ?? (process.env.PGSSLMODE || (root === "system" ? "verify-full" : "prefer"))
  if (!MODES.includes(mode)) return yield* refuse(`sslmode, or PGSSLMODE, must be one of ${MODES.join(", ")}.`)
  if (root === "system" && mode !== "verify-full")
    return yield* refuse(`sslrootcert=system needs sslmode=verify-full, not ${mode}.`)

  const host = (given.host ?? unescape(url.hostname.replace(/^\[|]$/g, ""))) || "localhost"
  if (mode === "disable" || host.startsWith("/")) return { ssl: false }
  if (mode !== "allow" && mode !== "prefer") return { ssl: yield* verification(mode, root) }

  // A root file that cannot be read trusts nobody, which leaves these modes a connection without TLS.
  const tls = yield* Effect.catch(verification(mode, root), ({ message }) =>
    Effect.as(Effect.logWarning(message), { ca: Buffer.alloc(0), rejectUnauthorized: true })
  )
  const run = Effect.runForkWith(yield* Effect.context())
  let hasWarned = false
  const onDowngrade = (why: string) => {
    if (!hasWarned) run(Effect.logWarning(`TLS to ${name} failed, so sslmode=prefer tries without it: ${why}.`))
    hasWarned = true
  }
  const port = Number(given.port ?? (url.port || 5432))
  return { ssl: false, stream: () => negotiate({ host, port, tls, isTlsFirst: mode === "prefer", onDowngrade }) }
})
