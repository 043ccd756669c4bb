/** The two ways to a server. No message or cause made here holds any of a URL but its host, port, database and `sslrootcert`. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import { ConfigurationError, describe } from "../../core/Errors.ts"
import { inRealTime } from "../store/holder.ts"

export interface Server {
  readonly client: SqlClient
  /** Names the database in messages. */
  readonly name: string
  /** The longest row that the client reads. */
  readonly rowBytes: number
}

const MIB = 2 ** 20

const refuse = (message: string) => new ConfigurationError({ message })

const loadDriver = Effect.tryPromise({
  try: () => Promise.all([import("@effect/sql-pg/PgClient"), import("effect/reactivity/Reactivity")]),
  catch: (cause) =>
    new ConfigurationError({
      message: `The Postgres store cannot load its driver. Run: npm install @effect/sql-pg (${describe(cause)})`,
      cause
    })
})

/** An `@` or `#` after the host is most likely the rest of a password, whose start was taken for the host and port. */
const parseUrl = (text: string) => {
  const url = /^\s*postgres(ql)?:\/\//i.test(text) && !text.includes("#") && URL.canParse(text) && new URL(text)
  return url === false || (url.pathname + url.search).includes("@") ? undefined : url
}

export const connect = Effect.fnUntraced(function* (options: {
  readonly url: string | Redacted.Redacted
  readonly maxConnections?: number | undefined
}) {
  const { url: given, maxConnections = 10 } = options
  const url = parseUrl(Redacted.isRedacted(given) ? Redacted.value(given) : given)
  if (url === undefined) {
    return yield* refuse(
      "The Postgres store's URL is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE. " +
        "In a name or a password, write / as %2F, ? as %3F, # as %23, @ as %40 and % as %25."
    )
  }
  if (!(Number.isInteger(maxConnections) && maxConnections > 0)) {
    return yield* refuse(`The Postgres store's maxConnections must be a whole number above 0, not ${maxConnections}.`)
  }
  const [PgClient, Reactivity] = yield* loadDriver
  const rowBytes = 256 * MIB
  if (!url.searchParams.has("application_name")) url.search += `${url.search && "&"}application_name=capstan`
  const name = `postgres://${url.host}${url.pathname}`
  const { transportFor } = yield* Effect.promise(() => import("./tls.ts"))
  const config = { url: Redacted.make(url.href), maxConnections, maxMessageSize: rowBytes }
  const client = yield* PgClient.make({ ...config, ...(yield* transportFor(url, name)) }).pipe(
    Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make),
    Effect.mapError(({ reason }) => refuse(`The Postgres store's URL cannot be used: ${describe(reason.cause)}.`)),
    inRealTime
  )
  // The driver's own type would be in the declarations of a user who has not installed it.
  const server: Server = { client, name, rowBytes }
  return server
})

/** The module is loaded by then, since the program has built a client. */
const sqlClient = Effect.flatMap(
  Effect.promise(() => import("effect/sql/SqlClient")),
  ({ SqlClient }) => SqlClient
)

export const providedClient = Effect.gen(function* () {
  const client = yield* sqlClient
  if (client.driver !== "pg") {
    return yield* refuse(`The Postgres store needs the SqlClient of @effect/sql-pg, and was given "${client.driver}".`)
  }
  const config = Predicate.hasProperty(client, "config") ? client.config : undefined
  const limit = Predicate.hasProperty(config, "maxMessageSize") ? config.maxMessageSize : undefined
  return {
    client,
    name: "the Postgres database",
    rowBytes: Predicate.isNumber(limit) ? limit : 16 * MIB
  } satisfies Server
})
