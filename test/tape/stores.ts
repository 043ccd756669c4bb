/** Stores in temporary folders. Child processes load this too, so it imports no test framework. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as JsonlTapeStore from "../../src/tape/JsonlTapeStore.ts"
import { connect } from "../../src/tape/postgres/connect.ts"
import * as PostgresTapeStore from "../../src/tape/PostgresTapeStore.ts"
import * as SqliteTapeStore from "../../src/tape/SqliteTapeStore.ts"
import { TapeStore } from "../../src/tape/TapeStore.ts"

export const databaseIn = (folder) => join(folder, "tapes.db")

export const backends = {
  sqlite: (folder, options = {}) => SqliteTapeStore.layer({ filename: databaseIn(folder), ...options }),
  jsonl: (directory) => JsonlTapeStore.layer({ directory })
}

export const DATABASE_URL = process.env.CAPSTAN_TEST_DATABASE_URL
export const POSTGRES = "postgres (needs CAPSTAN_TEST_DATABASE_URL)"

/** Runs one statement on a connection of its own. */
export const sqlAt = Effect.fnUntraced(function* (url, statement) {
  const { client } = yield* connect({ url })
  return yield* client.unsafe(statement)
}, Effect.scoped)

/** The URL of an empty schema of that name, or of the one made before. */
export const schemaUrl = (name, server = DATABASE_URL) => {
  const url = new URL(server)
  url.searchParams.set("options", `-c search_path="${name}"`)
  const create = `DO $$ BEGIN PERFORM pg_advisory_xact_lock(0); CREATE SCHEMA IF NOT EXISTS "${name}"; END $$`
  return Effect.as(sqlAt(server, create), url.href)
}

/** With no `url`, each folder stands for a schema in the tests' database. */
const postgres = (folder, options = {}) =>
  Layer.unwrap(
    Effect.map(options.url ? Effect.succeed(options.url) : schemaUrl(folder.slice(-60)), (url) =>
      PostgresTapeStore.layer({ url, ...options })
    )
  )

/** The stores that outlast a process. */
export const durable = { ...backends, [POSTGRES]: postgres }

/** Whether a test on this store is skipped. */
export const lacks = (name) => name === POSTGRES && !DATABASE_URL

export const scratch = Effect.acquireRelease(
  Effect.sync(() => Fs.mkdtempSync(join(tmpdir(), "capstan-tape-"))),
  (folder) => Effect.sync(() => Fs.rmSync(folder, { recursive: true }))
)

export const open = (layer) => Effect.map(Layer.build(Layer.fresh(layer)), Context.get(TapeStore))

/** Opens the store, uses it and closes it. */
export const using = (layer, use) => Effect.scoped(Effect.flatMap(open(layer), use))

export const tape = { namespace: "n", session: "s" }

export const entries = (from, count, fields = {}) =>
  Array.from({ length: count }, (_, index) => ({ position: from + index, at: 1, kind: "event", ...fields }))

/** One lease and one commit. */
export const write = (store, count, fields = {}, consume = [], id = tape) =>
  Effect.scoped(
    Effect.flatMap(store.acquire(id), (lease) => store.append(lease, entries(lease.length, count, fields), consume))
  )

export const pathsUnder = (folder) => Fs.readdirSync(folder, { recursive: true }).map((name) => join(folder, name))

/** Every file's name and bytes. */
export const snapshot = (folder) =>
  Object.fromEntries(
    pathsUnder(folder).map((path) => [path, Fs.statSync(path).isFile() && Fs.readFileSync(path, "hex")])
  )
