import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Logger } from "effect"
import { PostgresTapeStore } from "effect-capstan/tape"
import { execFile, execFileSync } from "node:child_process"
import { chmodSync, chownSync, copyFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { promisify } from "node:util"
import { afterEach, vi } from "vitest"
import { startPostgres } from "../../scripts/postgres.ts"
import { connect } from "../../src/tape/postgres/connect.ts"
import { DATABASE_URL, open, POSTGRES, scratch, sqlAt, tape, write } from "./stores.ts"

const BIN = process.env.CAPSTAN_TEST_POSTGRES ?? join(import.meta.dirname, "../../.tools/pg/bin")
const ENCRYPTION =
  "SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END AS way FROM pg_stat_ssl WHERE pid = pg_backend_pid()"

/** `template1` takes only TLS, and `clear` takes none. */
const HBA = `local all all trust
hostnossl template1 all all reject
hostssl clear all all reject
host all all all scram-sha-256`

afterEach(() => void vi.unstubAllEnvs())

/** A server whose certificate has these names and is signed by `ca+1.crt`. `other.crt` is another authority's. */
const serverWith = Effect.fnUntraced(function* (commonName, names?) {
  const folder = yield* scratch
  const certify = (name, subject, ...more) => {
    const key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", `${name}.key`]
    const args = ["req", "-x509", ...key, "-out", `${name}.crt`, "-subj", `/CN=${subject}`, ...more]
    execFileSync("openssl", args, { cwd: folder, stdio: "pipe" })
  }
  for (const name of ["ca+1", "other"]) certify(name, name.replace("+", ""))
  const extensions = names ? ["-addext", `subjectAltName=${names}`] : []
  certify("server", commonName, "-CA", "ca+1.crt", "-CAkey", "ca+1.key", ...extensions)
  writeFileSync(join(folder, "hba"), HBA)
  writeFileSync(join(folder, "empty.crt"), "")
  mkdirSync(join(folder, "home/.postgresql"), { recursive: true })
  copyFileSync(join(folder, "ca+1.crt"), join(folder, "home/.postgresql/root.crt"))
  chmodSync(join(folder, "server.key"), 0o600)
  if (process.getuid() === 0)
    for (const name of [".", ...readdirSync(folder)]) chownSync(join(folder, name), 65534, 65534)
  const server = yield* startPostgres({
    ssl: "on",
    ssl_cert_file: join(folder, "server.crt"),
    ssl_key_file: join(folder, "server.key"),
    hba_file: join(folder, "hba"),
    unix_socket_directories: folder
  })
  const isolated = { HOME: folder, PGSSLMODE: undefined, PGSSLROOTCERT: undefined }
  const urlOf = (rest) => server.url.replace(/postgres$/, () => rest.replaceAll("DIR", folder))

  /** Checks how the store connects, and that `psql` does the same. */
  const check = Effect.fnUntraced(function* ([rest, expected, variables = {}]) {
    const given = JSON.parse(JSON.stringify(variables).replaceAll("DIR", folder))
    for (const [name, value] of Object.entries({ ...isolated, ...given })) vi.stubEnv(name, value)
    const ours = yield* Effect.match(sqlAt(urlOf(rest), ENCRYPTION), {
      onSuccess: ([{ way }]) => way,
      onFailure: () => "refused"
    })
    const libpq = yield* Effect.promise(() =>
      promisify(execFile)(join(BIN, "psql"), ["-XAtw", "-c", ENCRYPTION, urlOf(rest).replace(/:\w+@/, "@")], {
        env: { HOME: folder, PGPASSWORD: new URL(server.url).password, ...given }
      }).then(
        ({ stdout }) => stdout.trim(),
        () => "refused"
      )
    )
    expect.soft({ rest, variables, ours, libpq }).toEqual({ rest, variables, ours: expected, libpq: expected })
  })
  for (const [name, value] of Object.entries(isolated)) vi.stubEnv(name, value)
  return { ...server, urlOf, check }
})

const logged = (logs) => Effect.provide(Logger.layer([Logger.map(Logger.formatSimple, (line) => logs.push(line))]))

const [CA, OTHER, ABSENT, EMPTY] = ["ca+1", "other", "absent", "empty"].map((name) => `sslrootcert=DIR/${name}.crt`)

describe.skipIf(!DATABASE_URL)(POSTGRES, () => {
  it.live("sslmode and sslrootcert give the connection that libpq makes", () =>
    Effect.gen(function* () {
      const { check, url } = yield* serverWith("db", "DNS:localhost")
      yield* sqlAt(url, "CREATE DATABASE clear")
      const cases = [
        ["postgres", "tls"],
        ["clear", "plain"],
        ["postgres?sslmode=disable", "plain"],
        ["template1?sslmode=disable", "refused"],
        ["postgres?sslmode=allow", "plain"],
        ["template1?sslmode=allow", "tls"],
        [`template1?sslmode=allow&${OTHER}`, "refused"],
        [`postgres?sslmode=prefer&${CA}`, "tls"],
        [`postgres?sslmode=prefer&${OTHER}`, "plain"],
        ["postgres?sslmode=prefer&sslrootcert=DIR", "plain"],
        [`template1?sslmode=prefer&${OTHER}`, "refused"],
        ["postgres?sslmode=require", "tls"],
        ["clear?sslmode=require", "refused"],
        ["clear?ssl=true", "refused"],
        ["clear?sslmode=require&sslmode=disable", "plain"],
        [`postgres?sslmode=require&${CA}`, "tls"],
        [`postgres?sslmode=require&${ABSENT}`, "tls"],
        [`postgres?sslmode=require&${OTHER}`, "refused"],
        [`postgres?sslmode=require&${EMPTY}`, "refused"],
        ["postgres?sslmode=require&sslrootcert=DIR", "refused"],
        ["postgres?sslmode=verify-ca", "refused"],
        [`postgres?sslmode=verify-ca&${CA}`, "tls"],
        [`postgres?sslmode=verify-ca&${OTHER}`, "refused"],
        [`postgres?sslmode=verify-ca&${ABSENT}`, "refused"],
        [`postgres?sslmode=verify-full&${CA}`, "refused"],
        [`postgres?sslmode=verify-full&${CA}&host=localhost`, "tls"],
        [`postgres?sslmode=verify-full&${OTHER}&host=localhost`, "refused"],
        ["postgres?sslmode=verify-full&host=localhost", "refused"],
        ["postgres?sslrootcert=system&host=localhost", "refused"],
        ["postgres?sslrootcert=system&sslmode=require", "refused"],
        [`postgres?sslmode=verify-full&${ABSENT}&host=DIR`, "plain"],
        ["postgres?sslmode=verify-ca", "tls", { HOME: "DIR/home" }],
        ["postgres?sslmode=verify-ca&sslrootcert=", "tls", { HOME: "DIR/home" }],
        ["postgres", "plain", { PGSSLMODE: "disable" }],
        ["postgres?sslmode=require", "tls", { PGSSLMODE: "disable" }],
        ["postgres?sslmode=require", "refused", { PGSSLROOTCERT: "DIR/other.crt" }],
        [`postgres?sslmode=require&${CA}`, "tls", { PGSSLROOTCERT: "DIR/other.crt" }]
      ]
      yield* Effect.forEach(cases, check)
    }).pipe(logged([]))
  )

  it.live("verify-full finds an IP address in a common name", () =>
    Effect.flatMap(serverWith("127.0.0.1"), ({ check }) =>
      Effect.forEach(
        [
          [`postgres?sslmode=verify-full&${CA}`, "tls"],
          [`postgres?sslmode=verify-full&${CA}&host=localhost`, "refused"]
        ],
        check
      )
    )
  )

  it.live("over TLS, a store outlasts a restart, a query is cancelled, and each failure is named", () => {
    const logs = []
    return Effect.gen(function* () {
      const { restart, url, urlOf } = yield* serverWith("db", "IP:127.0.0.1")
      const openAt = (rest, options = {}) =>
        open(PostgresTapeStore.layer({ url: urlOf(`postgres?${rest}`), ...options }))
      const failure = (rest) => Effect.map(Effect.flip(openAt(rest, { retryFor: 100 })), ({ message }) => message)
      expect(yield* failure(`sslmode=verify-ca&${ABSENT}`)).toMatch(/sslrootcert .*absent.crt does not exist/)
      expect(yield* failure(`sslmode=verify-ca&${OTHER}`)).toMatch(/Cannot reach.*certificate/)
      expect(yield* failure("sslmode=verify-ca&sslrootcert=system")).toMatch(/needs sslmode=verify-full/)
      yield* Effect.scoped(Effect.andThen(openAt(`sslmode=require&${ABSENT}`), openAt(OTHER)))
      expect(logs).toEqual([expect.stringContaining("does not exist"), expect.stringContaining("tries without it")])

      // The system's authorities are read once, so this needs a process of its own.
      const program = `import { Effect } from "effect"; import { sqlAt } from "./test/tape/stores.ts"
        for (const rest of ["sslrootcert=system", "sslmode=verify-full"])
          console.log((await Effect.runPromise(sqlAt(process.env.URL + "?" + rest, "${ENCRYPTION}")))[0].way)`
      const env = { URL: url, HOME: process.env.HOME, NODE_EXTRA_CA_CERTS: join(process.env.HOME, "ca+1.crt") }
      const cwd = join(import.meta.dirname, "../..")
      expect(execFileSync(process.execPath, ["-e", program], { cwd, env, encoding: "utf8" })).toBe("tls\ntls\n")

      const { client } = yield* connect({ url })
      const sleepers = Effect.map(
        sqlAt(url, "SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'"),
        (rows) => rows.length
      )
      const sleeping = yield* Effect.forkChild(client.unsafe("SELECT pg_sleep(1000)"))
      yield* Effect.repeat(sleepers, { until: (count) => count === 1 })
      yield* Fiber.interrupt(sleeping)
      yield* Effect.repeat(sleepers, { until: (count) => count === 0 })

      const stores = [yield* openAt(""), yield* openAt(`sslmode=verify-full&${CA}`)]
      yield* restart("immediate")
      const text = "x".repeat(2 ** 20)
      for (const store of stores) yield* write(store, 1, { text })
      for (const store of stores)
        expect((yield* store.read(tape)).map((entry) => entry.text === text)).toEqual([true, true])
    }).pipe(logged(logs))
  })
})
