/**
 * A throwaway PostgreSQL on loopback, for tests and benchmarks. Its programs come from `.tools/pg/bin`, or from the
 * folder in CAPSTAN_TEST_POSTGRES. `node scripts/run.js postgres COMMAND...` runs a command beside one, with its URL
 * in CAPSTAN_TEST_DATABASE_URL.
 */
import { NodeRuntime } from "@effect/platform-node"
import { Effect } from "effect"
import { execFile, spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { appendFileSync, chownSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { promisify } from "node:util"

const BIN = process.env.CAPSTAN_TEST_POSTGRES ?? join(import.meta.dirname, "../.tools/pg/bin")

/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
const OWNER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined

const freePort = Effect.promise(async () => {
  const server = createServer().listen(0, "127.0.0.1")
  await once(server, "listening")
  const { port } = server.address() as AddressInfo
  await once(server.close(), "close")
  return port
})

/** `fast` ends the sessions and writes a checkpoint. `immediate` is a crash: the next start replays the log. */
export type Shutdown = "fast" | "immediate"

/** Starts a server with these lines of postgresql.conf. Closing the scope stops it and removes its files. */
export const startPostgres = Effect.fnUntraced(function* (settings: Record<string, string | number> = {}) {
  if (!existsSync(join(BIN, "pg_ctl"))) {
    const install = "micromamba create -y -p ./.tools/pg --override-channels -c conda-forge postgresql"
    return yield* Effect.die(new Error(`${BIN} has no pg_ctl. Set CAPSTAN_TEST_POSTGRES, or run: ${install}`))
  }
  const folder = yield* Effect.acquireRelease(
    Effect.sync(() => mkdtempSync(join(tmpdir(), "capstan-postgres-"))),
    (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
  )
  const [data, log, passwordFile] = [join(folder, "data"), join(folder, "log"), join(folder, "password")]
  const run = (program: string, ...args: Array<string>) =>
    Effect.promise(() =>
      promisify(execFile)(join(BIN, program), ["-D", data, ...args], { ...OWNER, cwd: folder, env: { LC_ALL: "C" } })
        .then(() => {})
        .catch((cause) => {
          throw new Error(`${program} failed.\n${existsSync(log) ? readFileSync(log, "utf8") : ""}`, { cause })
        })
    ).pipe(Effect.uninterruptible)

  const password = randomBytes(12).toString("hex")
  writeFileSync(passwordFile, password)
  if (OWNER) for (const path of [folder, passwordFile]) chownSync(path, OWNER.uid, OWNER.gid)
  yield* run("initdb", "-U", "capstan", "-A", "scram-sha-256", "--pwfile", passwordFile, "-E", "UTF8", "--no-sync")

  const port = yield* freePort
  const all = { listen_addresses: "127.0.0.1", port, unix_socket_directories: "", max_connections: 200, ...settings }
  for (const [name, value] of Object.entries(all)) {
    appendFileSync(join(data, "postgresql.conf"), `${name} = '${value}'\n`)
  }

  const start = run("pg_ctl", "start", "-w", "-l", log)
  const stop = (mode: Shutdown = "fast") =>
    Effect.suspend(() => (existsSync(join(data, "postmaster.pid")) ? run("pg_ctl", "stop", "-m", mode) : Effect.void))
  yield* Effect.addFinalizer(() => stop("immediate"))
  yield* start

  return {
    /** The superuser's, with a password. It stays the same across restarts. */
    url: `postgres://capstan:${password}@127.0.0.1:${port}/postgres`,
    /** The server's log file. */
    log,
    /** Keeps the data, for `start`. */
    stop,
    start,
    restart: (mode?: Shutdown) => Effect.andThen(stop(mode), start)
  }
})

const runBeside = Effect.fnUntraced(function* (command: string, args: Array<string>) {
  const { url } = yield* startPostgres()
  const env = { ...process.env, CAPSTAN_TEST_DATABASE_URL: url }
  const [status] = yield* Effect.promise((signal) =>
    once(spawn(command, args, { env, signal, stdio: "inherit" }), "exit")
  )
  process.exitCode = status ?? 1
}, Effect.scoped)

if (import.meta.main) {
  const [command, ...args] = process.argv.slice(2)
  if (command === undefined) {
    console.error("Usage: node scripts/run.js postgres COMMAND...")
    process.exit(2)
  }
  NodeRuntime.runMain(runBeside(command, args))
}
