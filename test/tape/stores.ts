/** Stores in temporary folders. Child processes load this too, so it imports no test framework. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import * as JsonlTapeStore from "../../src/tape/JsonlTapeStore.ts"
import * as SqliteTapeStore from "../../src/tape/SqliteTapeStore.ts"
import { TapeStore } from "../../src/tape/TapeStore.ts"

export const databaseIn = (folder) => join(folder, "tapes.db")

export const backends = {
  sqlite: (folder, options = {}) => SqliteTapeStore.layer({ filename: databaseIn(folder), ...options }),
  jsonl: (directory) => JsonlTapeStore.layer({ directory })
}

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
