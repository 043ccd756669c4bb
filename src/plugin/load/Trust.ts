/** The trust store: a JSON file of the folders whose plugins and config may be used. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schema from "effect/Schema"
import * as Fs from "node:fs"
import { basename, dirname, join, resolve } from "node:path"
import { PluginError } from "../../core/Errors.ts"
import { DEFAULT_LEASE_MILLIS, fateOf, inRealTime, newHolder } from "../../tape/store/holder.ts"
import { attempt, locate, readJson } from "./disk.ts"

const VERSION = 1
const isStore = Schema.is(Schema.Struct({ version: Schema.Literal(VERSION), folders: Schema.Array(Schema.String) }))

const asError = Effect.mapError((message: string) => new PluginError({ plugins: [], message }))

const read = (file: string) =>
  readJson(file).pipe(
    Effect.flatMap((store = { version: VERSION, folders: [] }) => {
      if (isStore(store)) return Effect.succeed(store.folders)
      return Effect.fail(
        typeof store.version === "number" && store.version > VERSION
          ? `${file} is of version ${store.version}, from a newer Capstan, and this one reads version ${VERSION}.`
          : `${file} is damaged: it must hold {"version": ${VERSION}, "folders": [...]}.`
      )
    }),
    Effect.mapError(
      (problem) => `Cannot read the trust store. ${problem} It is left as it is: to start again, move it away.`
    )
  )

/** The real path that something has, or had before it was removed. */
const realPath = (path: string): Effect.Effect<string, string> =>
  Effect.flatMap(locate(path), (found) =>
    found !== undefined || dirname(path) === path
      ? Effect.succeed(found?.path ?? path)
      : Effect.map(realPath(dirname(path)), (parent) => join(parent, basename(path)))
  )

/** The entries that would make a real path trusted: itself, and the workspace whose `.capstan` it is, or is just in. */
const vouchersFor = (path: string) => [
  path,
  ...[path, dirname(path)].filter((folder) => basename(folder) === ".capstan").map((folder) => dirname(folder))
]

/** About ten seconds in all. */
const ATTEMPTS = 400
const pause = Effect.flatMap(Random.nextBetween(5, 45), Effect.sleep)

/**
 * Changes the store. A writer makes its draft before it looks for the drafts of
 * others, so of two that race at least one steps back. Renaming the draft both commits and unlocks.
 */
const update = Effect.fnUntraced(function* (
  given: string,
  change: (folders: ReadonlyArray<string>) => ReadonlyArray<string>
) {
  const file = yield* realPath(resolve(given))
  const self = yield* newHolder
  const prefix = `${basename(file)}.draft-`
  const draftOf = (holder: string) => join(dirname(file), prefix + holder)
  const draft = draftOf(self)
  const onDisk = <A>(run: () => A) =>
    Effect.mapError(attempt(run), (problem) => `Cannot write the trust store ${file}: ${problem}`)

  const isLive = (holder: string, now: number) => {
    const fate = fateOf(holder, self)
    const touched = Fs.statSync(draftOf(holder), { throwIfNoEntry: false })?.mtimeMs ?? 0
    return fate === "unknown" ? now - touched < DEFAULT_LEASE_MILLIS : fate === "alive"
  }
  const rivalAt = (now: number) => {
    Fs.mkdirSync(dirname(file), { recursive: true, mode: 0o700 })
    Fs.writeFileSync(draft, "", { mode: 0o600 })
    const holders = Fs.readdirSync(dirname(file)).flatMap((name) =>
      name.startsWith(prefix) ? [name.slice(prefix.length)] : []
    )
    for (const holder of holders.filter((each) => each !== self)) {
      if (isLive(holder, now)) return draftOf(holder)
      Fs.rmSync(draftOf(holder), { force: true })
    }
    return undefined
  }
  const once = Effect.gen(function* () {
    const now = yield* Clock.currentTimeMillis
    const rival = yield* onDisk(() => rivalAt(now))
    if (rival !== undefined) return rival
    const folders = change(yield* read(file))
    const text = `${JSON.stringify({ version: VERSION, folders }, undefined, 2)}\n`
    yield* onDisk(() => {
      Fs.writeFileSync(draft, text, { flush: true })
      Fs.renameSync(draft, file)
    })
    return undefined
  }).pipe(Effect.ensuring(Effect.ignore(attempt(() => Fs.rmSync(draft, { force: true })))))

  for (let attempts = 1; ; attempts++) {
    const rival = yield* once
    if (rival === undefined) return
    if (attempts === ATTEMPTS) return yield* Effect.fail(`Another process is changing the trust store: see ${rival}.`)
    yield* pause
  }
}, inRealTime)

/** Lists the real paths of the folders in a trust store, in order. If the file does not exist, there are none. */
export const list = (file: string): Effect.Effect<ReadonlyArray<string>, PluginError> => asError(read(file))

/**
 * Whether a folder's plugins may load. Its real path must be in the trust store, or be `T/.capstan` or
 * `T/.capstan/NAME` for a `T` that is.
 */
export const isTrusted = Effect.fnUntraced(function* (file: string, folder: string) {
  const folders = yield* read(file)
  return vouchersFor(yield* realPath(resolve(folder))).some((each) => folders.includes(each))
}, asError)

/** Adds a folder to a trust store, so that its plugins may load. Returns the real path that was recorded. */
export const grant = Effect.fnUntraced(function* (file: string, folder: string) {
  const found = yield* locate(folder)
  if (!found?.isFolder) {
    const problem = found ? "it is a file, and only a folder can be trusted" : "there is no such folder"
    return yield* Effect.fail(`Cannot trust ${resolve(folder)}: ${problem}.`)
  }
  yield* update(file, (folders) => [...new Set([...folders, found.path])].sort())
  return found.path
}, asError)

/**
 * Removes a folder, which need not exist, and its `.capstan` from a trust store. Returns whether either was recorded.
 */
export const revoke = Effect.fnUntraced(function* (file: string, folder: string) {
  const paths = [resolve(folder), yield* realPath(resolve(folder))]
  const isRevoked = (entry: string) => vouchersFor(entry).some((each) => paths.includes(each))
  if (!(yield* read(file)).some(isRevoked)) return false
  yield* update(file, (folders) => folders.filter((entry) => !isRevoked(entry)))
  return true
}, asError)
