/** The store that the settings name. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { accessSync, constants, existsSync, mkdirSync } from "node:fs"
import { isBuiltin } from "node:module"
import { dirname, join } from "node:path"
import { ConfigurationError, hasCode, type StoreError } from "../../core/Errors.ts"
import type { PluginSet } from "../../plugin/PluginSet.ts"
import * as MemoryTapeStore from "../../tape/MemoryTapeStore.ts"
import { onDisk } from "../../tape/store/fileErrors.ts"
import { TapeStore } from "../../tape/TapeStore.ts"
import { type Given } from "./setting.ts"
import { pathOf, type Settings } from "./settings.ts"

/** A command that does not create a store has found none. */
export class NoStore extends Data.TaggedError("NoStore")<{ readonly message: string }> {
  readonly kind = "not_found"
}

/** A store, not yet opened. */
export interface Store {
  readonly isDurable: boolean
  /** Its file or folder. */
  readonly path?: string
  /** Whether it is on a server, which several machines can share. */
  readonly isRemote?: boolean
  readonly layer: Layer.Layer<never, StoreError | ConfigurationError | NoStore>
}

export type Access = "existing" | "create"

/** Node's own recursive `mkdir` never returns for a path under /proc. */
export const makeDirectory = (path: string) => {
  if (existsSync(path) || path === dirname(path)) return
  makeDirectory(dirname(path))
  try {
    mkdirSync(path, { mode: 0o700 })
  } catch (cause) {
    if (!hasCode(cause, "EEXIST")) throw cause
  }
}

/** Without this, a store could find that it cannot write only once a turn had begun. */
const prepare = (directory: string) =>
  onDisk(directory, () => {
    makeDirectory(directory)
    accessSync(directory, constants.W_OK)
  })

/** A store that cannot be opened is a wrong setting, unless it is only busy or full. */
const unopened = (error: StoreError) =>
  error.kind === "temporary" && error.reason !== "unavailable"
    ? error
    : new ConfigurationError({ message: error.message, cause: error })

const durable = (path: string, directory: string, access: Access, load: () => Promise<Store["layer"]>): Store => {
  const open = Effect.gen(function* () {
    if (access === "create") yield* prepare(directory)
    else if (!existsSync(path)) return yield* new NoStore({ message: `The store ${path} does not exist.` })
    return yield* Layer.build(yield* Effect.promise(load))
  })
  return {
    isDurable: true,
    path,
    layer: Layer.effectContext(Effect.catchTag(open, "StoreError", (error) => Effect.fail(unopened(error))))
  }
}

const memory: Store = { isDurable: false, layer: MemoryTapeStore.layer }

/** The host provides none. */
const pluginsOwn: Store = { isDurable: true, layer: Layer.empty }

const sqlite = (filename: string, access: Access) =>
  durable(filename, dirname(filename), access, async () =>
    (await import("../../tape/SqliteTapeStore.ts")).layer({ filename })
  )

const jsonl = (directory: string, access: Access) =>
  durable(directory, directory, access, async () => (await import("../../tape/JsonlTapeStore.ts")).layer({ directory }))

const postgres = (url: string, access: Access): Store => {
  // The title takes the place of the arguments, which any process can read, a tool's `ps` too.
  if (process.argv.some((argument) => argument.includes(url))) process.title = "capstan"
  const open = Effect.gen(function* () {
    const [{ connect }, { makePostgresStore }] = yield* Effect.promise(() =>
      Promise.all([import("../../tape/postgres/connect.ts"), import("../../tape/postgres/postgresStore.ts")])
    )
    const server = yield* connect({ url })
    const none = Effect.fail(new NoStore({ message: `There is no store in ${server.name}.` }))
    return yield* makePostgresStore(server, {}, access === "create" ? Effect.void : none)
  })
  const opened = Effect.catchTag(open, "StoreError", (error) => Effect.fail(unopened(error)))
  return { isDurable: true, isRemote: true, layer: Layer.effect(TapeStore, opened) }
}

const partsOf = ({ value: text }: Given) => {
  const [, scheme = "", value = ""] = /^\s*(\w+)(?::(.*))?$/s.exec(text) ?? []
  return { kind: scheme.toLowerCase(), value }
}

export const isPostgres = (store: Given) => ["postgres", "postgresql"].includes(partsOf(store).kind)

/** The files of the store that a setting names. */
export const placeOf = (store: Given | undefined): ReadonlyArray<string> => {
  if (store === undefined) return []
  const { kind, value } = partsOf(store)
  const path = pathOf({ ...store, value })
  return kind === "sqlite" ? [path, `${path}-wal`, `${path}-shm`] : kind === "jsonl" ? [path] : []
}

const FORMS = "Write sqlite:FILE, jsonl:DIR, postgres://... or memory."

export const chooseStore = Effect.fnUntraced(function* ({ home, store }: Settings, access: Access, set: PluginSet) {
  if (store === undefined) {
    if (set.on("service").some(({ name }) => name === TapeStore.key)) return pluginsOwn
    if (isBuiltin("node:sqlite")) return sqlite(join(home, "tapes.db"), access)
    const directory = join(home, "tapes")
    yield* Effect.logWarning(
      `Node ${process.versions.node} has no node:sqlite, so tapes are kept as JSONL in ${directory}. Node 22.19 or newer uses SQLite.`
    )
    return jsonl(directory, access)
  }
  const { kind, value } = partsOf(store)
  if (kind === "memory" && value === "") return memory
  if (kind === "sqlite" && value === ":memory:") return memory
  if (kind === "sqlite" && value !== "") return sqlite(pathOf({ ...store, value }), access)
  if (kind === "jsonl" && value !== "") return jsonl(pathOf({ ...store, value }), access)
  if (isPostgres(store)) return postgres(store.value, access)
  // The setting is not quoted: a URL may hold a password.
  const problem = "The store in --store, CAPSTAN_STORE or config.toml is not in a known form."
  return yield* new ConfigurationError({ message: `${problem} ${FORMS}` })
})
