/** Opens a database file, and makes sure that it is ours before anything changes it. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { closeSync, mkdirSync, openSync, statSync } from "node:fs"
import { dirname } from "node:path"
import { ConfigurationError, describe, hasCode } from "../../core/Errors.ts"
import { onDisk } from "../store/fileErrors.ts"
import type { Query } from "../sql/Database.ts"
import { onlyRow } from "../sql/tapeRow.ts"
import { newerFormat, notOurs } from "../store/storeRules.ts"
import { FORMAT_VERSION } from "../TapeStore.ts"
import { storeError, whenFree } from "./errors.ts"
import { wordIndexSchema } from "./wordIndex.ts"

/** SQLite's name for a database with no file. */
export const IN_MEMORY = ":memory:"

/** "CAPS" */
const APPLICATION_ID = 0x43415053

const schema = [
  `CREATE TABLE tapes (
    id INTEGER PRIMARY KEY, namespace TEXT NOT NULL, session TEXT NOT NULL,
    length INTEGER NOT NULL DEFAULT 0, anchor INTEGER NOT NULL DEFAULT 0,
    updated REAL NOT NULL DEFAULT 0, fence INTEGER NOT NULL DEFAULT 0,
    UNIQUE (namespace, session))`,
  "CREATE TABLE entries (id INTEGER PRIMARY KEY, body TEXT NOT NULL)",
  `CREATE TABLE inbox (
    id INTEGER PRIMARY KEY, tape INTEGER NOT NULL, key TEXT NOT NULL, data TEXT, consumed INTEGER,
    UNIQUE (tape, key))`,
  "CREATE INDEX queued ON inbox (tape) WHERE consumed IS NULL",
  `CREATE TABLE claims (
    tape INTEGER, ticket INTEGER, holder TEXT NOT NULL, serial INTEGER NOT NULL, expires INTEGER NOT NULL,
    PRIMARY KEY (tape, ticket)) WITHOUT ROWID`,
  ...wordIndexSchema,
  `PRAGMA application_id = ${APPLICATION_ID}`,
  `PRAGMA user_version = ${FORMAT_VERSION}`
]

/** Node 22 warns as `node:sqlite` loads. Loading it is synchronous, so no other warning can be lost meanwhile. */
const loadQuietly = () => {
  const emitWarning = Reflect.get(process, "emitWarning")
  process.emitWarning = () => {}
  try {
    process.getBuiltinModule?.("node:sqlite")
  } finally {
    process.emitWarning = emitWarning
  }
}

const loadDriver = Effect.tryPromise({
  try: () => {
    loadQuietly()
    return Promise.all([import("@effect/sql-sqlite-node/SqliteClient"), import("effect/reactivity/Reactivity")])
  },
  catch: (cause) =>
    new ConfigurationError({
      message:
        `The SQLite store cannot load its driver on Node ${process.versions.node}: ${describe(cause)}. ` +
        "It needs node:sqlite. Use Node 22.19 or newer, or the JSONL store.",
      cause
    })
})

/** SQLite gives its side files the mode of the main one. An existing file is not opened: closing it would drop locks. */
const createPrivately = (filename: string) => {
  mkdirSync(dirname(filename), { recursive: true, mode: 0o700 })
  try {
    closeSync(openSync(filename, "wx", 0o600))
  } catch (cause) {
    if (!hasCode(cause, "EEXIST")) throw cause
    const stats = statSync(filename)
    // SQLite takes a file of one byte for an empty one, and would write over it.
    if (!stats.isFile() || stats.size === 1) throw notOurs(filename)
  }
}

/** Runs the effect in a write transaction, which is rolled back if anything fails. */
export const transaction = <A, E>(query: Query<SqlError>, effect: Effect.Effect<A, E>) =>
  Effect.andThen(
    query("BEGIN IMMEDIATE"),
    // After some errors SQLite has rolled back by itself, and then refuses to do it again.
    Effect.onError(Effect.tap(effect, query("COMMIT")), () => Effect.ignore(query("ROLLBACK")))
  )

const prepare = Effect.fnUntraced(function* (query: Query<SqlError>, filename: string) {
  const identify = onlyRow(
    query<{ application: number; version: number; objects: number }>(
      `SELECT application_id AS application, user_version AS version, (SELECT count(*) FROM sqlite_schema) AS objects
       FROM pragma_application_id, pragma_user_version`
    )
  )
  const isEmpty = Effect.map(identify, (file) => file.application === 0 && file.version === 0 && file.objects === 0)
  yield* whenFree(query("PRAGMA synchronous = FULL"))
  if (yield* whenFree(isEmpty)) {
    const create = Effect.forEach(schema, (statement) => query(statement))
    yield* whenFree(transaction(query, Effect.when(create, isEmpty)))
  }
  const { application, version } = yield* whenFree(identify)
  if (application !== APPLICATION_ID) return yield* notOurs(filename)
  if (version > FORMAT_VERSION) return yield* newerFormat(filename, version)
  yield* whenFree(query("PRAGMA journal_mode = WAL"))
  // On macOS a plain fsync stops at the drive's cache.
  yield* query("PRAGMA fullfsync = ON")
})

/** The one connection of a store, open until the scope closes. */
export const connect = (filename: string) =>
  Effect.gen(function* () {
    const [SqliteClient, Reactivity] = yield* loadDriver
    if (filename !== IN_MEMORY) yield* onDisk(filename, () => createPrivately(filename))
    const client = yield* SqliteClient.make({ filename, disableWAL: true, busyTimeout: 0 }).pipe(
      Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make)
    )
    // Statements go straight to the connection, which spares each one a compilation and a span.
    const connection = yield* client.reserve
    const query: Query<SqlError> = (sql, ...params) => connection.execute(sql, params, undefined)
    yield* prepare(query, filename)
    return query
  }).pipe(Effect.catchTag("SqlError", (error) => Effect.fail(storeError(filename, error))))
