/** The store that the settings name. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { accessSync, constants, mkdirSync } from "node:fs"
import { isBuiltin } from "node:module"
import { join } from "node:path"
import { ConfigurationError, type StoreError } from "../core/Errors.ts"
import { onDisk } from "../tape/fileErrors.ts"
import type { TapeStore } from "../tape/TapeStore.ts"
import { pathOf, type Settings } from "./settings.ts"

/** A store, not yet opened. `path` is absent when it keeps nothing. */
export interface Store {
  readonly path?: string
  readonly layer: Layer.Layer<TapeStore, StoreError | ConfigurationError>
}

type Access = "read" | "write"

/** A store that cannot be opened is a wrong setting, unless it is only busy or full. */
const opening = (load: () => Promise<Store["layer"]>): Store["layer"] =>
  Layer.catchTag(Layer.unwrap(Effect.promise(load)), "StoreError", (error) =>
    Layer.unwrap(
      Effect.fail(error.kind === "temporary" ? error : new ConfigurationError({ message: error.message, cause: error }))
    )
  )

const memory: Store = { layer: opening(async () => (await import("../tape/MemoryTapeStore.ts")).layer) }

const sqlite = (filename: string): Store => ({
  path: filename,
  layer: opening(async () => (await import("../tape/SqliteTapeStore.ts")).layer({ filename }))
})

const jsonl = (directory: string, access: Access): Store => {
  // Left to itself, this store would find that it cannot write only once a turn had begun.
  const prepare = onDisk(directory, () => {
    if (access === "read") return
    mkdirSync(directory, { recursive: true, mode: 0o700 })
    accessSync(directory, constants.W_OK)
  })
  const load = async () => {
    const { layer } = await import("../tape/JsonlTapeStore.ts")
    return Layer.unwrap(Effect.as(prepare, layer({ directory })))
  }
  return { path: directory, layer: opening(load) }
}

const FORMS = "Write sqlite:FILE, jsonl:DIR or memory."

export const chooseStore = Effect.fnUntraced(function* ({ home, store }: Settings, access: Access) {
  if (store === undefined) {
    if (isBuiltin("node:sqlite")) return sqlite(join(home, "tapes.db"))
    const directory = join(home, "tapes")
    yield* Effect.logWarning(
      `Node ${process.versions.node} has no node:sqlite, so tapes are kept as JSONL in ${directory}. Node 22.19 or newer uses SQLite.`
    )
    return jsonl(directory, access)
  }
  const [, scheme = "", value = ""] = /^\s*(\w+)(?::(.*))?$/s.exec(store.value) ?? []
  const kind = scheme.toLowerCase()
  if (kind === "memory" && value === "") return memory
  if (kind === "sqlite" && value === ":memory:") return memory
  if (kind === "sqlite" && value !== "") return sqlite(pathOf({ ...store, value }))
  if (kind === "jsonl" && value !== "") return jsonl(pathOf({ ...store, value }), access)
  // The setting is not quoted: a URL may hold a password.
  const problem = kind.startsWith("postgres")
    ? "This release has no Postgres store."
    : "The store is not in a known form."
  return yield* new ConfigurationError({ message: `${problem} ${FORMS}` })
})
